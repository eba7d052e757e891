#include "server/api/request.h"

#include <stdio.h>
#include <strings.h>

#include "protocol/reasons.h"
#include "server/api/router.h"

#define KEY_LIMIT 1024
#define WAIT_LIMIT_SECONDS 600

static bool is_request_id(const char *text)
{
    return text && *text && strlen(text) <= REQUEST_ID_LIMIT &&
           !text[strspn(text, LETTERS_AND_DIGITS "._:-")];
}

void request_begin(struct api_request *request, struct api_server *server,
                   struct http_exchange *http)
{
    const char *id = http_field(http->head, "X-Request-Id");

    *request = (struct api_request){.server = server,
                                    .control = server->control,
                                    .http = http,
                                    .path = buffer_text(&http->target.path)};
    if (!is_request_id(id))
        id = http_field(http->head, "X-Correlation-Id");
    if (is_request_id(id))
        text_set(request->id, sizeof(request->id), id);
    else
        (void)snprintf(request->id, sizeof(request->id), "req_%s", uuid_new().text);
    http_add_field(http, "x-request-id", request->id);
    log_set_request(request->id);
}

void request_end(struct api_request *request)
{
    log_set_request("");
    session_record_free(&request->session);
    client_body_free(&request->body);
    arena_free(&request->arena);
    buffer_free(&request->idempotency_text);
}

const char *request_scheme(const struct api_request *request)
{
    return request->http->connection->transport.is_secure ||
                   http_field_has(request->http->head, "X-Forwarded-Proto", "https")
               ? "https"
               : "http";
}

const char *request_bearer(const struct api_request *request)
{
    static const char scheme[] = "Bearer ";
    const char *value = http_field(request->http->head, "Authorization");

    if (!value || strncasecmp(value, scheme, strlen(scheme)) != 0)
        return NULL;
    value += strlen(scheme);
    return value + strspn(value, " ");
}

static int blame_client(struct error *err)
{
    error_set_reason(err, err->code == EFBIG       ? REASON_BODY_TOO_LARGE
                          : err->code == ETIMEDOUT ? REASON_REQUEST_TIMEOUT
                                                   : REASON_BAD_REQUEST);
    return error_pass(err);
}

int request_read_piece(struct api_request *request, struct bytes *ret, struct error *err)
{
    return http_read_body(request->http, ret, err) < 0 ? blame_client(err) : 0;
}

int request_read_json(struct api_request *request, size_t limit, bool optional, struct error *err)
{
    const struct http_head *head = request->http->head;
    auto_buffer struct buffer text = {0};

    if (http_read_whole_body(request->http, limit, &text, err) < 0)
        return blame_client(err);
    if (optional && !text.len) {
        request->body = client_body_empty();
        return 0;
    }
    if (!http_field_has(head, "Content-Type", "application/json"))
        return error_refuse(err, EINVAL, REASON_NOT_JSON,
                            "send a JSON body with the header Content-Type: application/json");
    if (client_body_parse(buffer_bytes(&text), &request->body, err) < 0)
        return error_pass(err);
    return 0;
}

int request_read_loose_json(struct api_request *request, size_t limit, struct error *err)
{
    auto_buffer struct buffer text = {0};
    struct error ignored;

    if (http_read_whole_body(request->http, limit, &text, err) < 0)
        return blame_client(err);
    if (client_body_parse(buffer_bytes(&text), &request->body, &ignored) < 0)
        request->body = client_body_empty();
    return 0;
}

int request_decode(struct api_request *request, struct message ret, struct error *err)
{
    return client_body_read(request->body, &request->arena, ret, err);
}

static bool is_key(const char *key)
{
    if (!key || !*key || strlen(key) > KEY_LIMIT)
        return false;
    for (; *key; key++)
        if (*key != '\t' && (*key < ' ' || *key > '~'))
            return false;
    return true;
}

static int take_key(struct api_request *request, const char *key, const char *target,
                    struct error *err)
{
    struct buffer *text = &request->idempotency_text;

    if (!is_key(key))
        return bad_value(err, "Idempotency-Key",
                         "is a header that this call needs: 1 to %d printable ASCII characters, "
                         "new for each request and the same for its retries",
                         KEY_LIMIT);
    buffer_printf(text, "%s %s", request->route->method, request->route->pattern);
    buffer_append_integer(text, 1, 0);
    size_t start = text->len;
    buffer_printf(text, "%s ", target);
    client_body_append_canonical(request->body, text);

    request->idempotency =
        (struct idempotency){.scope = buffer_text(text),
                             .key = key,
                             .request = bytes_of(text->ptr + start, text->len - start)};
    return 0;
}

int request_take_key(struct api_request *request, const char *key, struct error *err)
{
    auto_free char *ids = text_format("%s %s", request->sandbox.text, request->object.text);

    return take_key(request, key, ids, err);
}

/* The body may hold a secret. The key is hashed along with it, so that whoever reads the stored
 * hash cannot test guesses at the secret. */
int request_take_optional_key(struct api_request *request, const char *key, struct error *err)
{
    if (!key)
        return 0;

    auto_free char *target = text_format("%s %s", key, request->http->head->target);
    return take_key(request, key, target, err);
}

int request_wait_ms(const struct api_request *request)
{
    struct http_items preferences = {request->http->head, "Prefer"};
    struct bytes item;

    while (http_items_next(&preferences, &item)) {
        auto_free char *text = bytes_to_text(item);
        int64_t seconds = WAIT_LIMIT_SECONDS;

        if (strcasecmp(text, "wait") == 0 || (strncasecmp(text, "wait=", 5) == 0 &&
                                              text_to_integer(text + 5, 0, INT64_MAX, &seconds)))
            return (int)min_size(seconds, WAIT_LIMIT_SECONDS) * 1000;
    }
    return 0;
}

int reply_message(struct api_request *request, int status, struct message body)
{
    auto_buffer struct buffer text = {0};

    message_encode(body, ENCODE_COMPACT, &text);
    buffer_append(&text, bytes_of_text("\n"));
    http_reply(request->http, status, "application/json", buffer_bytes(&text));
    return 0;
}
