/* envd's routes, who may call them, and Connect's framing. */
#include "server/api/e2b/envd.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <poll.h>
#include <strings.h>

#include "lib/base/base64.h"
#include "protocol/reasons.h"
#include "server/api/ingress.h"

#define SEARCH_LIMIT 64
#define BODY_LIMIT (24 * MIB)
#define PROCESS "/process.Process/"
#define FILESYSTEM "/filesystem.Filesystem/"
#define LAST_FRAME 2
#define KEEPALIVE_MS 30000

static int report_health(struct api_request *request, struct error *err)
{
    auto_json json_t *setting = NULL;
    struct caller owner;

    if (control_find_port(request->control, request->sandbox.text, ANY_PORT, &setting, &owner,
                          err) < 0)
        return error_pass(err);
    if (!e2b_is_running(control_state_of(request->control, &owner, request->sandbox.text)))
        return error_refuse(err, EBUSY, REASON_SANDBOX_NOT_RUNNING, "the sandbox is not running");
    return e2b_no_content(request);
}

static const struct route routes[] = {
    {"GET", "/health", report_health, 0, ACCESS_PUBLIC},
    {"GET", "/files", envd_download, 0, ACCESS_DERIVED},
    {"POST", "/files", envd_upload, 0, ACCESS_DERIVED},
    {"POST", PROCESS "Start", envd_start, STREAM, ACCESS_DERIVED},
    {"POST", PROCESS "Connect", envd_connect, STREAM, ACCESS_DERIVED},
    {"POST", PROCESS "List", envd_list_processes, UNARY, ACCESS_DERIVED},
    {"POST", PROCESS "SendInput", envd_send_input, UNARY, ACCESS_DERIVED},
    {"POST", PROCESS "CloseStdin", envd_send_input, UNARY, ACCESS_DERIVED, true},
    {"POST", PROCESS "SendSignal", envd_signal, UNARY, ACCESS_DERIVED},
    {"POST", PROCESS "Update", envd_resize, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "Stat", envd_stat, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "MakeDir", envd_make_folder, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "Move", envd_move, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "Remove", envd_remove, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "ListDir", envd_list, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "WatchDir", envd_watch, STREAM, ACCESS_DERIVED},
    {"POST", FILESYSTEM "CreateWatcher", envd_create_watcher, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "GetWatcherEvents", envd_poll_watcher, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "RemoveWatcher", envd_poll_watcher, UNARY, ACCESS_DERIVED, true},
    {NULL},
};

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

/* {PROJECT: [ID]} of the API tokens that are given access tokens. */
static int list_issuers(struct control *control, json_t **ret, struct error *err)
{
    auto_json json_t *tokens = NULL;

    if (control_list_tokens(control, &tokens, err) < 0)
        return error_pass(err);
    *ret = json_object();
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const json_t *token = json_array_get(tokens, i);
        const char *project = json_get_text(token, "project", "");

        if (json_get_flag(token, "read_only", true) || json_get_text(token, "sandbox", NULL))
            continue;
        if (!json_object_get(*ret, project))
            json_object_set_new(*ret, project, json_array());
        json_array_append(json_object_get(*ret, project), json_object_get(token, "id"));
    }
    return 0;
}

/* Tries the project's tokens, and last the operator's. */
static bool find_signer(struct api_request *request, const char *sandbox, const json_t *issuers,
                        const char *signature)
{
    for (size_t i = 0; i <= json_array_size(issuers); i++) {
        const char *id = json_string_value(json_array_get(issuers, i));
        struct credential issuer = {0};

        text_set(issuer.token.text, sizeof(issuer.token.text), id ? id : OPERATOR_TOKEN_ID);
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
    const char *expiry = http_query(&request->http->target, "signature_expiration"), *id;
    auto_json json_t *candidates = NULL, *issuers = NULL;
    json_t *project;

    if (control_list_live(request->control, *request->sandbox.text ? request->sandbox.text : NULL,
                          &candidates, err) < 0 ||
        list_issuers(request->control, &issuers, err) < 0)
        return error_pass(err);
    json_object_foreach (candidates, id, project) {
        if (!find_signer(request, id, json_object_get(issuers, json_string_value(project)),
                         signature) ||
            !uuid_parse(id, &request->sandbox))
            continue;
        if (expiry && strtoll(expiry, NULL, 10) < clock_wall_ms() / 1000)
            return error_refuse(err, EACCES, REASON_UNAUTHORIZED, "signature is already expired");
        return control_check_credential(request->control, &request->caller.credential, err);
    }
    return error_refuse(err, EACCES, REASON_UNAUTHORIZED,
                        "the signature is not that of a running sandbox");
}

/* Anybody can ask for such a search, before any share applies. */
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

static int check_derived(struct api_request *request, struct error *err)
{
    const char *signature =
        request->route->needs ? NULL : http_query(&request->http->target, "signature");
    auto_json json_t *setting = NULL;
    struct caller owner;

    if (control_open_derived_token(request->control, ENVD_PURPOSE, request->sandbox.text,
                                   http_field(request->http->head, ENVD_TOKEN_FIELD),
                                   &request->caller.credential, err) < 0 &&
        (!signature || check_signature(request, signature, err) < 0))
        return error_pass(err);
    if (control_find_port(request->control, request->sandbox.text, ANY_PORT, &setting, &owner,
                          err) < 0)
        return error_pass(err);
    owner.credential = request->caller.credential;
    request->caller = owner;
    return 0;
}

static int prepare(struct api_request *request, struct error *err)
{
    auto_buffer struct buffer body = {0};
    uint64_t flags, length;
    struct bytes message;

    if (request->route->needs != STREAM)
        return request->route->needs ? request_read_json(request, BODY_LIMIT, true, err) : 0;
    if (http_read_whole_body(request->http, BODY_LIMIT, &body, err) < 0)
        return error_refuse(err, EINVAL, REASON_BAD_REQUEST,
                            "the request is cut short, or too large");

    struct bytes rest = buffer_bytes(&body);
    if (!bytes_take_integer(&rest, 1, &flags) || flags || !bytes_take_integer(&rest, 4, &length) ||
        !bytes_take(&rest, length, &message))
        return error_refuse(err, EINVAL, REASON_BAD_REQUEST,
                            "send one frame of JSON, uncompressed");
    return input_parse(message, &request->body, err);
}

static bool is_about_sandbox(const struct error *failure)
{
    return error_is(failure, REASON_SANDBOX_NOT_FOUND) ||
           error_is(failure, REASON_SANDBOX_NOT_RUNNING) || error_is(failure, REASON_DISCONNECTED);
}

/* Gives Connect's error, and the status that goes with it. */
static json_t *view_failure(const struct error *failure, int *ret_status)
{
    static const struct {
        int status;
        const char *code;
    } codes[] = {{400, "invalid_argument"},   {401, "unauthenticated"}, {403, "permission_denied"},
                 {404, "not_found"},          {409, "already_exists"},  {504, "deadline_exceeded"},
                 {429, "resource_exhausted"}, {503, "unavailable"},     {500, "internal"}};
    int status = e2b_status(failure);
    size_t index = 0;

    status = error_is(failure, REASON_UNKNOWN_USER)              ? 401
             : error_is(failure, REASON_TIMED_OUT)               ? 504
             : text_starts_with(failure->reason, "command_not_") ? 400
             : status == 409 && failure->code != EEXIST          ? 400
             : status == 507                                     ? 429
                                                                 : status;
    while (index + 1 < COUNT_OF(codes) && codes[index].status != status)
        index++;
    *ret_status = codes[index].status;
    return json_pack("{ss so}", "code", codes[index].code, "message",
                     json_from_bytes(bytes_of_text(failure->text)));
}

static void add_frame(struct api_request *request, int flags, json_t *message)
{
    struct http_exchange *http = request->http;
    auto_buffer struct buffer text = {0};

    if (http->reply_stage == REPLY_NONE) {
        http->stall_timeout_ms = FOREVER;
        http_stream_begin(http, 200, "application/connect+json", HTTP_UNKNOWN_LENGTH);
    }
    json_append_to(&text, message);
    json_decref(message);
    buffer_append_integer(&http->output, 1, flags);
    buffer_append_integer(&http->output, 4, text.len);
    buffer_append(&http->output, buffer_bytes(&text));
}

int connect_send(struct api_request *request, json_t *message, struct error *err)
{
    add_frame(request, 0, message);
    return http_stream_flush(request->http, bytes_of(NULL, 0), err);
}

int connect_end(struct api_request *request, const struct error *failure, struct error *err)
{
    int status;

    if (failure && is_about_sandbox(failure))
        return 0;
    add_frame(request, LAST_FRAME,
              failure ? json_pack("{so}", "error", view_failure(failure, &status)) : json_object());
    return http_stream_end(request->http, err);
}

int connect_await(struct api_request *request, int fd, const json_t *keepalive, struct error *err)
{
    for (;;) {
        struct pollfd watched[] = {{fd, POLLIN},
                                   {http_client_fd(request->http), POLLRDHUP},
                                   {request->server->stop_fd, POLLIN}};

        (void)poll(watched, COUNT_OF(watched), KEEPALIVE_MS);
        if (watched[1].revents || watched[2].revents)
            return 0;
        if (watched[0].revents)
            return 1;
        if (connect_send(request, json_deep_copy(keepalive), err) < 0)
            return 0;
    }
}

static void report(struct api_request *request, const struct error *failure)
{
    unsigned kind = request->route ? request->route->needs : 0;
    struct error reworded = *failure;
    int status;

    if (is_about_sandbox(failure)) {
        ingress_report_gone(request, failure);
    } else if (kind == STREAM && !error_is(failure, REASON_UNAUTHORIZED)) {
        (void)connect_end(request, failure, &reworded);
    } else if (kind) {
        json_t *view = view_failure(failure, &status);
        (void)reply_json(request, status, view);
    } else {
        if (error_is(failure, REASON_UNKNOWN_USER) || e2b_status(failure) == 409)
            text_set(reworded.reason, sizeof(reworded.reason),
                     e2b_status(failure) == 409 ? "bad_request" : "unauthorized");
        e2b_report(request, &reworded);
    }
}

char *envd_user(const struct api_request *request)
{
    const char *named = http_query(&request->http->target, "username");
    const char *basic = http_field(request->http->head, "Authorization");
    auto_buffer struct buffer pair = {0};

    if (named && *named)
        return text_copy(named);
    if (basic && strncasecmp(basic, "Basic ", 6) == 0 &&
        base64_decode(bytes_of_text(basic + 6), &pair) && strcspn(buffer_text(&pair), ":"))
        return bytes_to_text(bytes_of(pair.ptr, strcspn(buffer_text(&pair), ":")));
    return text_copy(E2B_DEFAULT_USER);
}

const struct dialect envd_dialect = {
    .tables = ROUTE_TABLES(routes),
    .prepare = prepare,
    .report = report,
    .check_derived = check_derived,
};
