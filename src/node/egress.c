#include "node/egress.h"

#include "base/log.h"
#include "image/catalog.h"
#include "network/journal.h"
#include "node/calls.h"
#include "node/vault.h"

static json_t *unseal_all(const struct node *node, const json_t *record)
{
    const json_t *entries = json_object_get(record, "secrets");
    json_t *secrets = json_array();

    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        json_t *secret = NULL;
        struct error err;

        if (vault_unseal(node, json_get_text(record, "project", ""),
                         json_get_text(entry, "sealed", ""), &secret, &err) < 0) {
            log_warning("set the secret %s again: %s", json_get_text(entry, "name", ""), err.text);
            continue;
        }
        json_object_set_new(secret, "attached",
                            json_boolean(json_get_flag(entry, "attached", false)));
        json_object_set_new(secret, "own", json_boolean(json_get_flag(entry, "own", false)));
        json_array_append_new(secrets, secret);
    }
    return secrets;
}

void egress_add_policy(const struct node *node, const json_t *record, json_t *arguments)
{
    const struct config *config = node->config;
    const json_t *authority = json_object_get(json_object_get(record, "machine"), "authority");

    json_object_set_new(
        arguments, "policy",
        json_pack("{ss sO* so* so}", "sandbox",
                  json_get_text(json_object_get(record, "identity"), "hostname", ""), "rules",
                  json_object_get(record, "rules"), "ceiling", json_deep_copy(node->ceiling),
                  "secrets", unseal_all(node, record)));
    json_object_set_new(arguments, "operator",
                        json_pack("{sO* sO* sO* ss* ss+}", "resolve", config->resolve,
                                  "open_ranges", config->open_ranges, "proxy",
                                  config->upstream_proxy, "upstream_ca", config->upstream_ca,
                                  "authority", "../../" AUTHORITIES_FOLDER "/",
                                  json_get_text(authority, "file", "")));
}

static int seal_secret(void *node, struct call *call, struct error *err)
{
    json_t *sealed = NULL;

    if (vault_seal(node, json_get_text(call->request, "project", DEFAULT_PROJECT),
                   json_object_get(call->request, "secret"), &sealed, err) < 0)
        return error_pass(err);
    call->result = json_pack("{so}", "sealed", sealed);
    return 0;
}

static int read_log(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    struct uuid id;
    bool is_bench = json_object_get(call->request, "bench");

    if (!is_bench && request_id(call->request, "sandbox", &id, err) < 0)
        return error_pass(err);

    /* A sandbox that is still being made has no folder, and an empty log. */
    auto_fd int dir = is_bench ? bench_folder(node, call->request, err) : folder_open(node->sandboxes_dir, id.text, err);
    call->result =
        json_pack("{so}", "entries",
                  dir < 0 ? json_array()
                          : journal_read(dir, json_get_integer(call->request, "after", 0),
                                         json_get_integer(call->request, "limit", 0)));
    return 0;
}

const struct call_handler egress_calls[] = {
    {"secret.seal", seal_secret},
    {"network.log", read_log},
    {NULL},
};
