#include "node/sandbox/egress.h"
#include "node/remote/remote.h"

#include "lib/base/log.h"
#include "lib/image/catalog.h"
#include "lib/network_log/network_log.h"
#include "lib/policy/secret_places.h"
#include "node/calls.h"
#include "node/sandbox/vault.h"

static const char *quotable_value(const json_t *secrets, struct bytes name)
{
    auto_free char *wanted = bytes_to_text(name);
    auto_json json_t *nowhere = json_pack("[s]", QUOTABLE_HOST);

    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);

        if (text_equal(json_get_text(secret, "name", NULL), wanted) &&
            json_equal(json_object_get(secret, "hosts"), nowhere))
            return json_get_text(secret, "value", NULL);
    }
    return NULL;
}

/* False if it quotes a secret that is gone. */
static bool fill_quotes(json_t *secret, const json_t *secrets)
{
    const char *rest = json_get_text(secret, "value", "");
    auto_buffer struct buffer filled = {0};

    for (const char *mark; (mark = strstr(rest, QUOTE_MARK)) && filled.len <= SECRET_VALUE_LIMIT;) {
        const char *name = mark + strlen(QUOTE_MARK), *end = strchrnul(name, '}');
        const char *value = quotable_value(secrets, bytes_of(name, end - name));

        if (!value)
            return false;
        buffer_printf(&filled, "%.*s%s", (int)(mark - rest), rest, value);
        rest = end + (*end == '}');
    }
    buffer_printf(&filled, "%s", rest);
    return filled.len <= SECRET_VALUE_LIMIT &&
           json_object_set_new(secret, "value", json_string(buffer_text(&filled))) == 0;
}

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
        json_object_set_new(secret, "quotes", json_boolean(json_get_flag(entry, "quotes", false)));
        json_array_append_new(secrets, secret);
    }
    for (size_t i = json_array_size(secrets); i--;) {
        json_t *secret = json_array_get(secrets, i);

        if (json_get_flag(secret, "quotes", false) && !fill_quotes(secret, secrets))
            json_array_remove(secrets, i);
    }
    secrets_list_usual_headers(secrets, json_object_get(record, "rules"));
    return secrets;
}

void egress_add_policy(const struct node *node, const json_t *record, json_t *arguments)
{
    const struct config *config = node->config;
    const json_t *authority = json_object_get(json_object_get(record, "machine"), "authority");
    auto_free char *authority_path = remote_authority_path(node, authority);

    json_object_set_new(
        arguments, "policy",
        json_pack("{ss sO* so* so}", "sandbox",
                  json_get_text(json_object_get(record, "identity"), "hostname", ""), "rules",
                  json_object_get(record, "rules"), "ceiling", json_deep_copy(node->ceiling),
                  "secrets", unseal_all(node, record)));
    json_object_set_new(arguments, "operator",
                        json_pack("{sO* sO* sO* ss* ss}", "resolve", config->resolve, "open_ranges",
                                  config->open_ranges, "proxy", config->upstream_proxy,
                                  "upstream_ca", config->upstream_ca, "authority", authority_path));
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
    bool is_build_vm = json_object_get(call->request, "bench");

    if (!is_build_vm && request_id(call->request, "sandbox", &id, err) < 0)
        return error_pass(err);

    /* A sandbox that is still being made has no folder, and an empty log. */
    auto_fd int dir = is_build_vm ? build_vm_folder(node, call->request, err)
                                  : folder_open(node->sandboxes_dir, id.text, err);
    call->result =
        json_pack("{so}", "entries",
                  dir < 0 ? json_array()
                          : network_log_read(dir, json_get_integer(call->request, "after", 0),
                                             json_get_integer(call->request, "limit", 0)));
    return 0;
}

const struct call_handler egress_calls[] = {
    {CALL_SECRET_SEAL, seal_secret},
    {CALL_NETWORK_LOG, read_log},
    {0},
};
