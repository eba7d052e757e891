#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "control/access.h"
#include "control/internal.h"
#include "image/catalog.h"

/* E2B's SDKs take only this prefix and hex digits. */
#define TOKEN_PREFIX "e2b_"
#define TOKEN_BYTES 20

int control_authenticate(struct control *control, const char *token, struct caller *ret,
                         struct error *err)
{
    auto_json json_t *tokens = NULL;
    char hash[HASH_SIZE];

    if (!token || !*token)
        return error_refuse(err, EACCES, "unauthorized",
                            "this call needs a token; berth env prints it");
    digest_of(bytes_of_text(token), hash);
    if (CRYPTO_memcmp(hash, control->operator_hash, HASH_SIZE) == 0) {
        *ret = (struct caller){DEFAULT_PROJECT, .is_operator = true};
        return 0;
    }
    if (store_list_api_tokens(control->store, hash, &tokens, err) < 0)
        return error_pass(err);

    const json_t *found = json_array_get(tokens, 0);
    int64_t expiry = json_get_integer(found, "expires_at_ms", 0);
    if (!found)
        return error_refuse(err, EACCES, "unauthorized",
                            "the token is not valid here; berth env prints the right one");
    if (expiry && expiry <= clock_wall_ms())
        return error_refuse(err, EACCES, "unauthorized",
                            "the token has expired; ask for a new one");
    *ret = (struct caller){.is_read_only = json_get_flag(found, "read_only", true)};
    text_set(ret->token.text, sizeof(ret->token.text), json_get_text(found, "id", ""));
    text_set(ret->project, sizeof(ret->project), json_get_text(found, "project", ""));
    text_set(ret->sandbox.text, sizeof(ret->sandbox.text), json_get_text(found, "sandbox", ""));
    return 0;
}

void control_derive_token(const struct control *control, const char *purpose, const char *id,
                          char ret[DERIVED_TOKEN_SIZE])
{
    auto_free char *subject = text_format("%s %s", purpose, id);
    uint8_t code[DERIVED_TOKEN_SIZE / 2];

    if (!HMAC(EVP_sha256(), control->operator_hash, HASH_SIZE, (const uint8_t *)subject,
              strlen(subject), code, NULL))
        abort();
    bytes_to_hex(bytes_of(code, sizeof(code)), ret);
}

bool control_is_derived_token(const struct control *control, const char *purpose, const char *id,
                              const char *given)
{
    char right[DERIVED_TOKEN_SIZE];

    if (!given || strlen(given) != DERIVED_TOKEN_SIZE - 1)
        return false;
    control_derive_token(control, purpose, id, right);
    return CRYPTO_memcmp(right, given, DERIVED_TOKEN_SIZE) == 0;
}

int control_list_live(struct control *control, json_t **ret, struct error *err)
{
    return store_survey(control->store, SANDBOXES_HOLDING_VM, ret, err);
}

struct grant {
    const struct caller *caller;
    const json_t *token;
    char hash[HASH_SIZE];
};

static int write_token(struct store *store, void *context, struct error *err)
{
    const struct grant *grant = context;
    const char *sandbox = json_get_text(grant->token, "sandbox", NULL);
    struct standing standing;

    if (require_project(store, grant->caller->project, err) < 0 ||
        (sandbox && find_standing(store, grant->caller, sandbox, &standing, err) < 0))
        return error_pass(err);
    return store_add_api_token(store, grant->hash, grant->token, err);
}

int control_add_token(struct control *control, const struct caller *caller, json_t *token,
                      struct error *err)
{
    char secret[sizeof(TOKEN_PREFIX) + 2 * (size_t)TOKEN_BYTES] = TOKEN_PREFIX;
    struct grant grant = {caller, token};
    uint8_t random[TOKEN_BYTES];

    random_fill(random, sizeof(random));
    bytes_to_hex(bytes_of(random, sizeof(random)), secret + strlen(TOKEN_PREFIX));
    digest_of(bytes_of_text(secret), grant.hash);
    json_object_update_new(token, json_pack("{ss ss sI ss}", "id", uuid_new().text, "project",
                                            caller->project, "created_at_ms",
                                            (json_int_t)clock_wall_ms(), "secret", secret));
    return commit_durably(control, write_token, &grant, err);
}

int control_list_tokens(struct control *control, json_t **ret, struct error *err)
{
    return store_list_api_tokens(control->store, NULL, ret, err);
}

static int erase_token(struct store *store, void *id, struct error *err)
{
    int found = store_remove_api_token(store, id, err);

    return found ? found : error_refuse(err, ENOENT, "token_not_found", "there is no such token");
}

int control_revoke_token(struct control *control, const char *id, struct error *err)
{
    return commit_durably(control, erase_token, (void *)id, err);
}
