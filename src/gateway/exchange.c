#include "gateway/exchange.h"

#include <strings.h>

#include "lib/sigv4/sigv4.h"

#define STATUS_BAD_REQUEST 400
#define LOGGED_PATH_LIMIT 512

/* Sets a member of the log entry, unless the text is empty. */
static void note(struct exchange *exchange, const char **member, struct bytes text)
{
    if (text.len)
        *member = arena_text_of_bytes(&exchange->arena, text);
}

static void explain(const struct exchange *exchange, int status, const struct verdict *verdict,
                    struct buffer *into)
{
    const struct destination *to = &exchange->proxy->to;

    buffer_printf(into, "berth %s this request to %s:%d: %s.\n",
                  status == STATUS_BAD_GATEWAY ? "could not carry" : "refused", to->host, to->port,
                  verdict->why);
    if (*verdict->wanted) {
        auto_free char *wanted = text_copy(verdict->wanted);
        /* A path from the guest must not end the quotes of a command that its owner pastes. */
        wanted[strcspn(wanted, "'")] = '\0';
        buffer_printf(
            into, "The sandbox's owner can allow it, on the host:\n\n    berth net allow %s '%s'\n",
            exchange->view->sandbox, wanted);
    }
}

static void answer(struct exchange *exchange, int status, const struct verdict *verdict)
{
    struct http_message *response = &exchange->response;

    http_message_free(response);
    exchange->upload.len = exchange->download.len = 0;
    explain(exchange, status, verdict, &exchange->download);
    mask_text(&exchange->view->needles, (char *)exchange->download.ptr);

    auto_free char *length = text_format("%zu", exchange->download.len);
    response->status = status;
    /* Some clients show only the reason phrase. */
    response->reason =
        text_format("%s (berth net log says why)", status == STATUS_FORBIDDEN     ? "Forbidden"
                                                   : status == STATUS_BAD_GATEWAY ? "Bad Gateway"
                                                                                  : "Bad Request");
    http_message_set(response, "content-type", "text/plain; charset=utf-8");
    http_message_set(response, "content-length", length);
    http_message_set(response, "cache-control", "no-store");
    if (text_equal(exchange->request.method, "HEAD"))
        exchange->download.len = 0;
    exchange->is_local = exchange->response_ready = exchange->response_ended = true;

    /* A request whose head was sent counts as failed, not refused. The server may have acted on it,
     * and the log drops refusals first. */
    bool has_failed = status == STATUS_BAD_GATEWAY || exchange->request_ready;
    exchange->entry.verdict = has_failed ? "failed" : "refused";
    note(exchange, &exchange->entry.rule, bytes_of_text(verdict->rule));
    note(exchange, &exchange->entry.why, bytes_of_text(verdict->why));
    note(exchange, &exchange->entry.wanted, bytes_of_text(verdict->wanted));
}

static void refuse(struct exchange *exchange, int status, const char *why)
{
    struct verdict verdict = {0};

    text_set(verdict.why, sizeof(verdict.why), why);
    if (!exchange->request_ready) {
        exchange->injected.names = (struct text_list){0};
        exchange->entry.rule = NULL;
    }
    answer(exchange, status, &verdict);
}

static void start(struct exchange *exchange, struct proxy *proxy)
{
    exchange->proxy = proxy;
    exchange->view = proxy->current_view(proxy->context);
    exchange->injected.arena = &exchange->arena;
    exchange->injected.sandbox = exchange->view->sandbox;
    exchange->entry = (struct network_entry){.kind = "request", .verdict = "allowed"};
}

void exchange_reject(struct exchange *exchange, struct proxy *proxy, const char *why)
{
    if (!exchange->proxy)
        start(exchange, proxy);
    refuse(exchange, STATUS_BAD_REQUEST, why);
}

/* Whether the authority names the host that was dialled. It may leave out the port, but not name
 * another. */
static bool is_dialled(const struct destination *to, const char *authority)
{
    size_t length = strcspn(authority, ":");
    int64_t port = to->port;

    return destination_is(to, bytes_of(authority, length)) &&
           (!authority[length] ||
            text_to_integer(authority + length + 1, to->port, to->port, &port));
}

static bool is_plain_target(const char *target)
{
    for (const uint8_t *at = (const uint8_t *)target; *at; at++) {
        if (*at <= ' ' || *at == 0x7f || *at == '#')
            return false;
    }
    return *target == '/';
}

static int check_addressing(const struct exchange *exchange, struct error *err)
{
    const struct http_message *request = &exchange->request;
    const struct destination *to = &exchange->proxy->to;
    const char *host = http_message_get(request, "host");
    const char *other = host && !is_dialled(to, host) ? host
                        : request->authority && !is_dialled(to, request->authority)
                            ? request->authority
                            : NULL;

    if (!is_plain_target(request->target) || strcasecmp(request->method, "CONNECT") == 0 ||
        strcasecmp(request->method, "TRACE") == 0)
        return error_say(err, EACCES,
                         "its target must be a path, and its method not CONNECT or TRACE");
    if (http_message_count(request, "host") > 1 || (!host && !request->authority))
        return error_say(err, EACCES, "it must name its host, once");
    return other ? error_say(err, EACCES, "it asks for another host, %.253s", other) : 0;
}

/* Removes the upgrades and encodings that would keep the gateway from parsing the rest of the
 * connection, or from masking secrets in it. */
static void keep_readable(struct http_message *request, bool masks)
{
    const char *upgrade = http_message_get(request, "upgrade");

    if (upgrade &&
        (strcasecmp(upgrade, "websocket") != 0 || http_message_count(request, "upgrade") > 1)) {
        http_message_remove(request, "upgrade");
        http_message_remove(request, "http2-settings");
        http_message_remove(request, "connection");
    }
    if (masks)
        http_message_remove(request, "sec-websocket-extensions");
    if (masks && http_message_get(request, "grpc-accept-encoding"))
        http_message_set(request, "grpc-accept-encoding", "identity");
}

/* The guest can delay a request's body for any time, so this checks that the key pair is still
 * current before it signs. */
static int sign(struct exchange *exchange, const struct secret *pair, struct error *err)
{
    auto_view struct view *now = exchange->proxy->current_view(exchange->proxy->context);
    const struct secret *current = secrets_find(&now->access.secrets, pair->name);

    if (!current || secret_has_expired(current) || !text_equal(current->value, pair->value))
        return error_say(err, EACCES, "the secret %s has changed or expired meanwhile", pair->name);
    if (!http_message_get(&exchange->request, "authorization"))
        return error_say(err, EINVAL, "it has no signature");
    return sigv4_sign(&exchange->request, pair, buffer_bytes(&exchange->upload), err);
}

static int announce(struct exchange *exchange, struct error *err)
{
    static _Atomic int64_t last_number;

    exchange->number = ++last_number;
    exchange->entry.secrets = exchange->injected.names;
    return exchange->proxy->announce(exchange->proxy->context, &exchange->entry, exchange->number,
                                     err);
}

static void sign_and_release(struct exchange *exchange)
{
    const struct secret *pair = exchange->injected.key_pair;
    struct error err;

    if ((pair && sign(exchange, pair, &err) < 0) || announce(exchange, &err) < 0)
        refuse(exchange, STATUS_FORBIDDEN, err.text);
    else
        exchange->request_ready = true;
}

void exchange_begin(struct exchange *exchange, struct proxy *proxy)
{
    struct http_message *request = &exchange->request;
    auto_free char *path = bytes_to_text(bytes_of(request->target, strcspn(request->target, "?")));
    struct target where = target_of(&proxy->to);
    struct error err;

    start(exchange, proxy);
    where.method = request->method;
    where.path = bytes_of_text(path);
    note(exchange, &exchange->entry.method,
         bytes_of(where.method, strnlen(where.method, LOGGED_PATH_LIMIT / 16)));
    note(exchange, &exchange->entry.path, bytes_of(path, strnlen(path, LOGGED_PATH_LIMIT)));

    struct verdict verdict =
        proxy->local_status ? proxy->local_verdict : access_judge(&exchange->view->access, where);
    note(exchange, &exchange->entry.rule, bytes_of_text(verdict.rule));
    if (proxy->local_status || !verdict.allowed) {
        answer(exchange, proxy->local_status ? proxy->local_status : STATUS_FORBIDDEN, &verdict);
        return;
    }
    if (check_addressing(exchange, &err) < 0 ||
        inject_secrets(&exchange->view->access, where, proxy->is_tls, request, &exchange->injected,
                       &err) < 0) {
        refuse(exchange, STATUS_FORBIDDEN, err.text);
        return;
    }
    note(exchange, &exchange->entry.hint, bytes_of_text(exchange->injected.hint));
    keep_readable(request, exchange->view->needles.count);
    if (!exchange->injected.key_pair || !sigv4_needs_body(request))
        sign_and_release(exchange);
}

void exchange_request_data(struct exchange *exchange, struct bytes data)
{
    if (exchange->is_local)
        return;
    exchange->sent += (int64_t)data.len;
    buffer_append(&exchange->upload, data);
    if (!exchange->request_ready && exchange->upload.len > SIGNED_BODY_LIMIT)
        refuse(exchange, STATUS_FORBIDDEN,
               "a signed body of over 16 MiB needs the header x-amz-content-sha256");
}

void exchange_request_end(struct exchange *exchange)
{
    exchange->request_ended = true;
    if (!exchange->is_local && !exchange->request_ready)
        sign_and_release(exchange);
}

void exchange_mask_head(const struct exchange *exchange, struct http_message *head)
{
    const struct needles *needles = &exchange->view->needles;

    for (size_t i = 0; needles->count && i < head->count; i++) {
        mask_text(needles, head->fields[i].name);
        mask_text(needles, head->fields[i].value);
    }
    if (head->reason)
        mask_text(needles, head->reason);
}

void exchange_response_head(struct exchange *exchange, bool has_body)
{
    static const struct needles none;

    body_filter_begin(&exchange->filter, has_body ? &exchange->view->needles : &none,
                      &exchange->response, &exchange->download);
    exchange_mask_head(exchange, &exchange->response);
    exchange->response_ready = exchange->filter.mode != BODY_HELD;
}

int exchange_response_data(struct exchange *exchange, struct bytes data, struct error *err)
{
    exchange->received += (int64_t)data.len;
    return body_filter_feed(&exchange->filter, data, err);
}

int exchange_response_end(struct exchange *exchange, struct error *err)
{
    if (body_filter_end(&exchange->filter, err) < 0)
        return error_pass(err);
    exchange->response_ready = exchange->response_ended = true;
    return 0;
}

bool exchange_fail(struct exchange *exchange, const char *why)
{
    auto_free char *masked = text_copy(why);

    mask_text(&exchange->view->needles, masked);
    if (!exchange->response_ready) {
        refuse(exchange, STATUS_BAD_GATEWAY, masked);
        return true;
    }
    exchange->entry.verdict = "failed";
    note(exchange, &exchange->entry.why, bytes_of_text(masked));
    return false;
}

void exchange_finish(struct exchange *exchange)
{
    struct network_entry *entry = &exchange->entry;

    if (exchange->proxy) {
        entry->status =
            (struct optional_integer){exchange->response.status != 0, exchange->response.status};
        entry->sent = some_integer(exchange->sent);
        entry->received = some_integer(exchange->received);
        entry->secrets = exchange->injected.names;
        entry->masked = exchange->filter.masker.found;
        exchange->proxy->report(exchange->proxy->context, entry, exchange->number);
    }
    arena_free(&exchange->arena);
    body_filter_free(&exchange->filter);
    view_release(&exchange->view);
    http_message_free(&exchange->request);
    http_message_free(&exchange->response);
    buffer_free(&exchange->upload);
    buffer_free(&exchange->download);
    *exchange = (struct exchange){0};
}
