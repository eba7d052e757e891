#include "node/sandbox/egress.h"

#include "lib/base/log.h"
#include "lib/policy/secret_places.h"
#include "node/handlers.h"
#include "node/remote/remote_catalog.h"
#include "node/sandbox/vault.h"
#include "protocol/node/node_calls.h"

/* NULL unless there is such a secret, and it may be quoted. */
static const char *quotable_value(struct unsealed_secret_list secrets, struct bytes name)
{
    auto_free char *wanted = bytes_to_text(name);

    FOR_EACH (secret, secrets) {
        const struct secret_description *description = &secret->spec.description;

        if (text_equal(description->name, wanted) && description->hosts.count == 1 &&
            text_equal(description->hosts.items[0], QUOTABLE_HOST))
            return secret->spec.value;
    }
    return NULL;
}

/* Replaces each quote in a secret's value. False if a quoted secret is gone, or the value too long.
 */
static bool fill_quotes(struct secret_spec *secret, struct unsealed_secret_list secrets,
                        struct arena *arena)
{
    const char *rest = secret->value ? secret->value : "";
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
    if (filled.len > SECRET_VALUE_LIMIT)
        return false;
    secret->value = arena_text_of_bytes(arena, buffer_bytes(&filled));
    return true;
}

static struct unsealed_secret_list
unseal_all(const struct node *node, const struct sandbox_document *record, struct arena *arena)
{
    struct unsealed_secret_list opened = {0}, usable = {0};

    FOR_EACH (sealed, record->secrets) {
        struct unsealed_secret secret = {
            .attached = sealed->attached, .own = sealed->own, .quotes = sealed->quotes};
        struct error err;

        if (vault_unseal(node, record->project, sealed->sealed, arena,
                         secret_spec_target(&secret.spec), &err) < 0)
            log_warning("set the secret %s again: %s", sealed->name, err.text);
        else
            LIST_ADD(arena, &opened, secret);
    }
    FOR_EACH (original, opened) {
        struct unsealed_secret secret = *original;

        if (!secret.quotes || fill_quotes(&secret.spec, opened, arena))
            LIST_ADD(arena, &usable, secret);
    }
    secrets_list_usual_headers(&usable, record->rules, arena);
    return usable;
}

struct vm_policy egress_policy(const struct node *node, const struct sandbox_document *record,
                               struct arena *arena)
{
    struct sandbox_policy *policy = ARENA_NEW(arena, struct sandbox_policy);
    struct operator_settings *settings = ARENA_NEW(arena, struct operator_settings);

    *policy = (struct sandbox_policy){record->identity.hostname, record->rules, node->ceiling,
                                      unseal_all(node, record, arena)};
    *settings = node->config->network;
    settings->authority = remote_authority_path(node, &record->machine.authority, arena);
    return (struct vm_policy){policy, settings};
}

static int seal_secret(void *node, struct call *call, struct error *err)
{
    struct call_scope scope = {0};
    struct secret_seal_request request = {0};
    struct secret_seal_reply reply = {0};

    if (call_decode(call, call_scope_target(&scope), err) < 0 ||
        call_decode(call, secret_seal_request_target(&request), err) < 0 ||
        vault_seal(node, scope.project, secret_spec_message(&request.secret), &call->arena,
                   &reply.sealed, err) < 0)
        return error_pass(err);
    call_set_result(call, secret_seal_reply_message(&reply));
    return 0;
}

const struct call_handler egress_calls[] = {
    {CALL_SECRET_SEAL, seal_secret},
    {0},
};
