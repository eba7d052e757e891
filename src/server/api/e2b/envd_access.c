#include "server/api/e2b/envd_access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "lib/base/base64.h"
#include "lib/base/hash_map.h"
#include "server/api/ingress.h"
#include "server/control/resources/ports.h"

#define SEARCH_LIMIT 64

static bool is_signed_for(const struct api_request *request, const char *sandbox,
                          const struct credential *issuer, const char *signature)
{
    const struct http_target *target = &request->http->target;
    const char *path = http_query(target, "path"), *user = http_query(target, "username");
    const char *expiry = http_query(target, "signature_expiration");
    uint8_t hash[SHA256_DIGEST_LENGTH];
    char token[DERIVED_TOKEN_SIZE];
    auto_buffer struct buffer right = {0};

    control_derive_token(request->control, issuer, ENVD_PURPOSE, sandbox, token);
    auto_free char *text =
        text_format("%s:%s:%s:%s%s%s", path ? path : "",
                    text_equal(request->route->method, "GET") ? "read" : "write", user ? user : "",
                    token, expiry ? ":" : "", expiry ? expiry : "");
    buffer_printf(&right, "v1_");
    base64_encode(bytes_of(SHA256((const uint8_t *)text, strlen(text), hash), sizeof(hash)),
                  &right);
    return strlen(signature) == right.len - 1 &&
           CRYPTO_memcmp(signature, right.ptr, right.len - 1) == 0;
}

/* Maps each project to a struct uuid_list of its API tokens that are given access tokens. */
static int list_issuers(struct control *control, struct arena *arena, struct hash_map *by_project,
                        struct error *err)
{
    struct api_token_list tokens = {0};

    if (control_list_tokens(control, arena, &tokens, err) < 0)
        return error_pass(err);
    FOR_EACH (token, tokens) {
        if (token->read_only || *token->sandbox.text)
            continue;

        struct uuid_list *ids = hash_map_get(by_project, token->project);
        if (!ids)
            hash_map_set(by_project, token->project, ids = ARENA_NEW(arena, struct uuid_list));
        LIST_ADD(arena, ids, token->id);
    }
    return 0;
}

/* Tries the project's tokens, which may be NULL, and last the operator's. */
static bool find_signer(struct api_request *request, const char *sandbox,
                        const struct uuid_list *issuers, const char *signature)
{
    size_t count = issuers ? issuers->count : 0;

    for (size_t i = 0; i <= count; i++) {
        struct credential issuer = {.token = {OPERATOR_TOKEN_ID}};

        if (i < count)
            issuer.token = issuers->items[i];
        if (is_signed_for(request, sandbox, &issuer, signature)) {
            request->caller.credential = issuer;
            return true;
        }
    }
    return false;
}

/* A signed URL does not say whose it is, so each live sandbox is tried, with each API token. */
static int search_for_signer(struct api_request *request, const char *signature, struct error *err)
{
    const char *expiry = http_query(&request->http->target, "signature_expiration");
    auto_arena struct arena arena = {0};
    auto_hash_map struct hash_map issuers = {0};
    struct sandbox_owner_list candidates = {0};

    if (control_list_live(request->control, *request->sandbox.text ? request->sandbox.text : NULL,
                          &arena, &candidates, err) < 0 ||
        list_issuers(request->control, &arena, &issuers, err) < 0)
        return error_pass(err);
    FOR_EACH (candidate, candidates) {
        if (!find_signer(request, candidate->sandbox.text,
                         hash_map_get(&issuers, candidate->project), signature))
            continue;
        request->sandbox = candidate->sandbox;
        if (expiry && strtoll(expiry, NULL, 10) < clock_wall_ms() / 1000)
            return error_refuse(err, EACCES, REASON_UNAUTHORIZED, "signature is already expired");
        return control_check_credential(request->control, &request->caller.credential, err);
    }
    return error_refuse(err, EACCES, REASON_UNAUTHORIZED,
                        "the signature is not that of a running sandbox");
}

/* Anybody can ask for such a search, and no project's share of requests limits a caller who is not
 * known yet. So the searches have a limit of their own. */
static int check_signature(struct api_request *request, const char *signature, struct error *err)
{
    static atomic_int searches;
    int result = ++searches > SEARCH_LIMIT
                     ? error_refuse(err, EAGAIN, REASON_TOO_MANY,
                                    "%d signed URLs are being checked; try again", SEARCH_LIMIT)
                     : search_for_signer(request, signature, err);

    searches--;
    return result;
}

int envd_check_access(struct api_request *request, struct error *err)
{
    /* Only /files, whose routes have no flags, takes a signed URL. */
    const char *signature =
        request->route->needs ? NULL : http_query(&request->http->target, "signature");
    struct port_setting setting = {0};
    struct caller owner;

    if (control_open_derived_token(request->control, ENVD_PURPOSE, request->sandbox.text,
                                   http_field(request->http->head, ENVD_TOKEN_FIELD),
                                   &request->caller.credential, err) < 0 &&
        (!signature || check_signature(request, signature, err) < 0))
        return error_pass(err);
    if (control_find_port(request->control, request->sandbox.text, ANY_PORT, &request->arena,
                          &setting, &owner, err) < 0)
        return error_pass(err);
    owner.credential = request->caller.credential;
    request->caller = owner;
    return 0;
}
