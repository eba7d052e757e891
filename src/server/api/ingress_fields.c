/* Decides which header fields pass between a client and a guest's server. */
#include "server/api/ingress_fields.h"

#include <strings.h>

#include "lib/http/proxy.h"
#include "protocol/reasons.h"
#include "server/api/ingress.h"
#include "server/control/resources/ports.h"

#define SUBPROTOCOLS "Sec-WebSocket-Protocol"
/* This lacks allow-same-origin, so the page gets an origin that equals no other. */
#define OPAQUE_ORIGIN "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads"

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcasecmp(name, *names) != 0)
        names++;
    return *names;
}

static bool holds_port_token(struct bytes text)
{
    auto_free char *copy = bytes_to_text(text);

    for (const char *at = copy; (at = strstr(at, ATTACH_TOKEN_PREFIX));) {
        at += strlen(ATTACH_TOKEN_PREFIX);
        if (strspn(at, "0123456789abcdef") >= ATTACH_TOKEN_SIZE - 1)
            return true;
    }
    return false;
}

char *ingress_token_subprotocol(const struct http_head *head)
{
    struct http_items offers = {head, SUBPROTOCOLS};

    for (struct bytes offer; http_items_next(&offers, &offer);) {
        if (holds_port_token(offer))
            return bytes_to_text(offer);
    }
    return NULL;
}

/* Credentials for the guest's own server come in the same fields, and must pass. So a field is held
 * back only if its token is valid here. */
static bool holds_api_token(struct api_request *request, const struct http_field *field)
{
    const char *space = strrchr(field->value, ' ');
    struct caller caller;
    struct error ignored;

    if (strcasecmp(field->name, ENVD_TOKEN_FIELD) == 0)
        return control_is_derived_token(request->control, ENVD_PURPOSE, request->sandbox.text,
                                        field->value, &caller.credential);
    return is_among(field->name, (const char *[]){"Authorization", "X-API-Key", NULL}) &&
           control_authenticate(request->control, space ? space + 1 : field->value, &caller,
                                &ignored) >= 0;
}

static void add_items_without_tokens(struct buffer *out, const struct http_field *field,
                                     const char *separator)
{
    bool has_begun = false;

    for (const char *at = field->value; *(at += strspn(at, separator));) {
        struct bytes item = bytes_of(at, strchrnul(at, *separator) - at);

        at += item.len;
        if (holds_port_token(item))
            continue;
        buffer_printf(out, "%s%s", has_begun ? "" : field->name, has_begun ? separator : ": ");
        buffer_append(out, item);
        has_begun = true;
    }
    if (has_begun)
        buffer_printf(out, "\r\n");
}

static void add_masked_host(struct buffer *out, const char *mask, int port, const char *host)
{
    buffer_printf(out, "Host: ");
    for (const char *mark; (mark = strstr(mask, "${PORT}")); mask = mark + strlen("${PORT}"))
        buffer_printf(out, "%.*s%d", (int)(mark - mask), mask, port);
    buffer_printf(out, "%s\r\nX-Forwarded-Host: %s\r\n", mask, host);
}

static void add_request_fields(struct api_request *request, enum ingress_origin origin,
                               const char *mask, struct buffer *out)
{
    static const char *const ours[] = {INGRESS_TOKEN_FIELD, TRAFFIC_TOKEN_FIELD, "X-Forwarded-Host",
                                       "X-Forwarded-Proto", NULL};
    const struct http_head *head = request->http->head;
    const char *host = http_field(head, "Host");

    /* Development servers and Chromium refuse a Host that they do not take for local. */
    if (mask && origin == ORIGIN_OF_PORT)
        add_masked_host(out, mask, request->port, host);
    else if (origin == ORIGIN_OF_API || !host)
        buffer_printf(out, "Host: localhost:%d\r\n", request->port);
    else
        buffer_printf(out, "Host: %s\r\nX-Forwarded-Host: %s\r\n", host, host);
    buffer_printf(out, "X-Forwarded-Proto: %s\r\n", request_scheme(request));

    for (const struct http_field *field = head->fields; field < head->fields + head->field_count;
         field++) {
        bool is_cookie = strcasecmp(field->name, "Cookie") == 0;

        if (proxy_is_hop_field(head, field->name) || is_among(field->name, ours) ||
            holds_api_token(request, field) || (is_cookie && origin == ORIGIN_OF_API))
            continue;
        if (!holds_port_token(bytes_of_text(field->value)))
            buffer_printf(out, "%s: %s\r\n", field->name, field->value);
        else if (is_cookie || strcasecmp(field->name, SUBPROTOCOLS) == 0)
            add_items_without_tokens(out, field, is_cookie ? "; " : ", ");
    }
}

/* If a guest's reply comes from the API's origin, these fields would act on that origin or its
 * host. */
static bool has_power_over_origin(const char *name)
{
    static const char *const names[] = {"Set-Cookie",
                                        "Clear-Site-Data",
                                        "Service-Worker-Allowed",
                                        "Strict-Transport-Security",
                                        "Alt-Svc",
                                        "NEL",
                                        "Report-To",
                                        "WWW-Authenticate",
                                        "Accept-CH",
                                        NULL};

    return is_among(name, names);
}

static void pass_reply_fields(void *context, struct http_exchange *exchange,
                              const struct http_head *reply)
{
    bool is_api_origin = *(const enum ingress_origin *)context == ORIGIN_OF_API;
    auto_free char *offer = ingress_token_subprotocol(exchange->head);

    for (const struct http_field *field = reply->fields; field < reply->fields + reply->field_count;
         field++) {
        if (!proxy_is_hop_field(reply, field->name) &&
            !(is_api_origin && has_power_over_origin(field->name)) &&
            !(strcasecmp(field->name, "Set-Cookie") == 0 && strstr(field->value, INGRESS_COOKIE)))
            http_add_field(exchange, field->name, field->value);
    }
    if (is_api_origin) {
        http_add_field(exchange, "Content-Security-Policy", OPAQUE_ORIGIN);
        http_add_field(exchange, "X-Content-Type-Options", "nosniff");
    }
    /* A browser that offered a subprotocol insists on one. */
    if (reply->status == 101 && offer && !http_field(reply, SUBPROTOCOLS))
        http_add_field(exchange, SUBPROTOCOLS, offer);
}

int ingress_forward(struct api_request *request, const char *target, enum ingress_origin origin,
                    const char *mask, struct error *err)
{
    auto_buffer struct buffer fields = {0};

    if (text_equal(request->http->head->method, "CONNECT"))
        return error_refuse(err, EINVAL, REASON_WRONG_METHOD, "for plain TCP use berth forward");

    auto_fd int fd = control_connect_port(request->control, &request->caller, request->sandbox.text,
                                          request->port, err);
    if (fd < 0)
        return error_pass(err);
    add_request_fields(request, origin, mask, &fields);
    return proxy_exchange(
        request->http, fd,
        &(struct proxy_plan){target, buffer_bytes(&fields), pass_reply_fields, &origin}, err);
}
