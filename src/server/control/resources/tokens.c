/* API tokens, and the tokens that are derived from the operator's. */
#include "server/control/resources/access.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "protocol/images/names.h"
#include "protocol/reasons.h"
#include "server/control/core/state.h"
#include "server/control/records/lookup.h"
#include "server/control/records/quotas.h"
#include "server/store/revocations.h"

/* E2B's SDKs take only this prefix and hex digits. */
#define TOKEN_PREFIX "e2b_"
#define TOKEN_BYTES 20

static int read_credential(const struct api_token *token, struct credential *ret, struct error *err)
{
    int64_t expiry = token->expires_at_ms;

    if (expiry && expiry <= clock_wall_ms())
        return error_refuse(err, EACCES, REASON_UNAUTHORIZED,
                            "the token has expired; ask for a new one");
    ret->token = token->id;
    if (expiry && (!ret->expires_at_ms || expiry < ret->expires_at_ms))
        ret->expires_at_ms = expiry;
    return 0;
}

int control_check_credential(struct control *control, struct credential *credential,
                             struct error *err)
{
    auto_arena struct arena arena = {0};
    struct api_token stored = {0};

    if (!credential_is_revocable(credential))
        return 0;

    int found = store_get_api_token(control->store, credential->token.text, &arena, &stored, err);
    if (found < 0)
        return found;
    if (!found)
        return error_refuse(err, EACCES, REASON_UNAUTHORIZED,
                            "the token was revoked; ask for a new one");
    return read_credential(&stored, credential, err);
}

int control_authenticate(struct control *control, const char *token, struct caller *ret,
                         struct error *err)
{
    auto_arena struct arena arena = {0};
    struct api_token stored = {0};
    char hash[HASH_SIZE];

    if (!token || !*token)
        return error_refuse(err, EACCES, REASON_UNAUTHORIZED,
                            "this call needs a token; berth env prints it");
    digest_of(bytes_of_text(token), hash);
    if (CRYPTO_memcmp(hash, control->operator_hash, HASH_SIZE) == 0) {
        *ret = (struct caller){DEFAULT_PROJECT, .is_operator = true,
                               .credential.token = {OPERATOR_TOKEN_ID}};
        return 0;
    }

    struct credential credential = {0};
    int found = store_find_api_token(control->store, hash, &arena, &stored, err);
    if (found < 0)
        return found;
    if (!found)
        return error_refuse(err, EACCES, REASON_UNAUTHORIZED,
                            "the token is not valid here; berth env prints the right one");
    if (read_credential(&stored, &credential, err) < 0)
        return error_pass(err);
    *ret = (struct caller){
        .is_read_only = stored.read_only, .sandbox = stored.sandbox, .credential = credential};
    text_set(ret->project, sizeof(ret->project), stored.project);
    return 0;
}

void control_derive_token(const struct control *control, const struct credential *issuer,
                          const char *purpose, const char *id, char ret[DERIVED_TOKEN_SIZE])
{
    auto_free char *subject = text_format("%s %s %s", purpose, id, issuer->token.text);
    uint8_t code[DERIVED_CODE_LENGTH / 2];

    if (!HMAC(EVP_sha256(), control->operator_hash, HASH_SIZE, (const uint8_t *)subject,
              strlen(subject), code, NULL))
        abort();
    bytes_to_hex(bytes_of(code, sizeof(code)), ret);
    if (credential_is_revocable(issuer))
        text_set(ret + DERIVED_CODE_LENGTH, DERIVED_TOKEN_SIZE - DERIVED_CODE_LENGTH,
                 uuid_plain(issuer->token.text).text);
}

bool control_is_derived_token(const struct control *control, const char *purpose, const char *id,
                              const char *given, struct credential *ret_issuer)
{
    struct credential issuer = {{OPERATOR_TOKEN_ID}};
    char right[DERIVED_TOKEN_SIZE];

    if (!given || strlen(given) < DERIVED_CODE_LENGTH ||
        (given[DERIVED_CODE_LENGTH] &&
         !uuid_parse_plain(given + DERIVED_CODE_LENGTH, &issuer.token)))
        return false;
    control_derive_token(control, &issuer, purpose, id, right);
    if (CRYPTO_memcmp(right, given, DERIVED_CODE_LENGTH) != 0)
        return false;
    *ret_issuer = issuer;
    return true;
}

int control_open_derived_token(struct control *control, const char *purpose, const char *id,
                               const char *given, struct credential *ret_issuer, struct error *err)
{
    if (!control_is_derived_token(control, purpose, id, given, ret_issuer))
        return error_refuse(err, EACCES, REASON_UNAUTHORIZED,
                            "the access token is missing or wrong; connect again for a new one");
    return control_check_credential(control, ret_issuer, err);
}

int control_list_live(struct control *control, const char *sandbox, struct arena *arena,
                      struct sandbox_owner_list *ret, struct error *err)
{
    return store_list_owners(control->store, sandbox, arena, ret, err);
}

struct grant {
    const struct caller *caller;
    const struct api_token *token;
    char hash[HASH_SIZE];
};

static int write_token(struct store *store, void *context, struct error *err)
{
    const struct grant *grant = context;
    const char *sandbox = grant->token->sandbox.text;
    struct sandbox_status status;

    if (require_project(store, grant->caller->project, err) < 0 ||
        (*sandbox && find_sandbox_status(store, grant->caller, sandbox, &status, err) < 0))
        return error_pass(err);
    return store_add_api_token(store, grant->hash, grant->token, err);
}

int control_add_token(struct control *control, const struct caller *caller, struct api_token *token,
                      char ret_secret[API_TOKEN_SIZE], struct error *err)
{
    struct grant grant = {caller, token};
    uint8_t random[TOKEN_BYTES];

    _Static_assert(API_TOKEN_SIZE == sizeof(TOKEN_PREFIX) + 2 * sizeof(random), "a token must fit");
    random_fill(random, sizeof(random));
    text_set(ret_secret, API_TOKEN_SIZE, TOKEN_PREFIX);
    bytes_to_hex(bytes_of(random, sizeof(random)), ret_secret + strlen(TOKEN_PREFIX));
    digest_of(bytes_of_text(ret_secret), grant.hash);
    token->id = uuid_new();
    token->created_at_ms = clock_wall_ms();
    text_set(token->project, sizeof(token->project), caller->project);
    return commit_durably(control, write_token, &grant, err);
}

int control_list_tokens(struct control *control, struct arena *arena, struct api_token_list *ret,
                        struct error *err)
{
    return store_list_api_tokens(control->store, arena, ret, err);
}

static int erase_token(struct store *store, void *id, struct error *err)
{
    int found = store_remove_api_token(store, id, err);

    if (!found)
        return error_refuse(err, ENOENT, REASON_TOKEN_NOT_FOUND, "there is no such token");
    return found < 0 ? found : store_note_revocation(store, id, err);
}

int control_revoke_token(struct control *control, const char *id, struct error *err)
{
    return commit_durably(control, erase_token, (void *)id, err);
}
