/* A port's host name, and who may use it. */
#include "server/api/ingress.h"

#include <strings.h>

#include "protocol/api/body.h"
#include "protocol/api/errors.h"
#include "protocol/reasons.h"
#include "server/api/active_requests.h"
#include "server/api/ingress_fields.h"
#include "server/control/resources/ports.h"
#include "server/control/resources/sandboxes.h"

static const char *host_of(const struct api_request *request)
{
    const char *host = http_field(request->http->head, "Host");

    return host ? host : "";
}

static bool read_host(struct api_request *request)
{
    const char *host = host_of(request), *domain = request->server->options->config->domain;
    size_t digits = strspn(host, DIGITS), label = strcspn(host, ".");
    const char *rest = host + label + (host[label] == '.');

    if (!digits || host[digits] != '-' || strncasecmp(rest, domain, strlen(domain)) != 0)
        return false;
    rest += strlen(domain);
    rest += *rest == '.';
    if (*rest && *rest != ':')
        return false;

    auto_free char *id = bytes_to_text(bytes_of(host + digits + 1, label - digits - 1));
    long port = digits <= 5 ? strtol(host, NULL, 10) : 0;
    if (port <= UINT16_MAX && uuid_parse_plain(id, &request->sandbox))
        request->port = (int)port;
    return true;
}

bool ingress_claims(struct api_request *request)
{
    const char *id = http_field(request->http->head, "E2b-Sandbox-Id");
    const char *text = http_field(request->http->head, "E2b-Sandbox-Port");
    int64_t port = ENVD_PORT;

    if (read_host(request))
        return true;
    if (id && (!text || text_to_integer(text, 1, UINT16_MAX, &port)))
        request->port = uuid_parse_plain(id, &request->sandbox) ? (int)port : 0;
    return id;
}

char *ingress_domain(const struct api_request *request)
{
    const char *colon = strrchr(host_of(request), ':');
    bool has_port = colon && colon[1] && !colon[1 + strspn(colon + 1, DIGITS)];

    return text_format("%s%.6s", request->server->options->config->domain, has_port ? colon : "");
}

char *ingress_url(const struct api_request *request, const char *sandbox, int port)
{
    auto_free char *domain = ingress_domain(request);

    return text_format("%s://%d-%s.%s", request_scheme(request), port, uuid_plain(sandbox).text,
                       domain);
}

/* If this or one of the next two checks passes, it records the token's credential in the request.
 */
static bool opens_port(struct api_request *request, const char *token)
{
    auto_session_record struct session_record session = {0};
    struct caller caller;
    struct error ignored;

    if (!token || !text_starts_with(token, ATTACH_TOKEN_PREFIX) ||
        control_open_session(request->control, NULL, token + strlen(ATTACH_TOKEN_PREFIX), &session,
                             &caller, &ignored) < 0 ||
        session.port != request->port || !text_equal(session.sandbox.text, request->sandbox.text))
        return false;
    session_record_free(&request->session);
    request->session = session;
    session = (struct session_record){0};
    request->caller.credential = caller.credential;
    return true;
}

static bool is_api_token(struct api_request *request, const char *token)
{
    struct caller caller;
    struct error ignored;

    if (!token || control_authenticate(request->control, token, &caller, &ignored) < 0 ||
        caller.is_read_only ||
        (!caller.is_operator &&
         control_state_of(request->control, &caller, request->sandbox.text) == SANDBOX_DELETED))
        return false;
    request->caller.credential = caller.credential;
    return true;
}

static bool has_e2b_token(struct api_request *request, const char *purpose, const char *field)
{
    struct credential issuer;
    struct error ignored;

    if (control_open_derived_token(request->control, purpose, request->sandbox.text,
                                   http_field(request->http->head, field), &issuer, &ignored) < 0)
        return false;
    request->caller.credential = issuer;
    return true;
}

/* The code interpreter needs the envd token, or else whoever has the URL of a public preview could
 * run code. The exception is the SDKs' calls about contexts, which carry only the traffic token. */
static bool needs_envd_token(const struct api_request *request)
{
    const char *target = request->http->head->target;

    return request->port == INTERPRETER_PORT &&
           (!text_starts_with(target, "/contexts") || strpbrk(target, ".%\\"));
}

static bool has_token_in_head(struct api_request *request)
{
    const struct http_head *head = request->http->head;
    const char *tokens[] = {http_field(head, INGRESS_TOKEN_FIELD), request_bearer(request)};
    auto_free char *offer = ingress_token_subprotocol(head);

    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        if (opens_port(request, tokens[i]) || is_api_token(request, tokens[i]))
            return true;
    }
    if (has_e2b_token(request, ENVD_PURPOSE, ENVD_TOKEN_FIELD) ||
        (!needs_envd_token(request) &&
         has_e2b_token(request, TRAFFIC_PURPOSE, TRAFFIC_TOKEN_FIELD)))
        return true;
    return offer && opens_port(request, strstr(offer, ATTACH_TOKEN_PREFIX));
}

/* To a browser, all ports under one domain are one site. So it sends the cookie even with requests
 * that another sandbox's page makes. Of those, only following a link may use the cookie. */
static bool is_from_another_page(const struct api_request *request)
{
    const struct http_head *head = request->http->head;
    const char *origin = http_field(head, "Origin"), *site = http_field(head, "Sec-Fetch-Site");
    const char *origin_host = origin ? strstr(origin, "://") : NULL;

    if (origin)
        return !origin_host || strcasecmp(origin_host + strlen("://"), host_of(request)) != 0;
    return site && !text_equal(site, "same-origin") && !text_equal(site, "none") &&
           !text_equal(http_field(head, "Sec-Fetch-Mode"), "navigate");
}

static bool has_cookie(struct api_request *request)
{
    const char *cookies = http_field(request->http->head, "Cookie");
    int tries = 4;

    if (is_from_another_page(request))
        return false;
    /* Another port's page can plant a cookie of the same name, so several are tried. */
    for (const char *at = cookies; at && tries-- && (at = strstr(at, INGRESS_COOKIE "="));) {
        at += strlen(INGRESS_COOKIE "=");
        auto_free char *token = bytes_to_text(bytes_of(at, strcspn(at, "; ")));
        if (opens_port(request, token))
            return true;
    }
    return false;
}

/* The caller frees it. */
static char *target_without_token(const char *target)
{
    auto_buffer struct buffer out = {0};
    const char *at = target + strcspn(target, "?");

    buffer_append(&out, bytes_of(target, at - target));
    for (char separator = '?'; *at; at += strcspn(at, "&")) {
        at++;
        if (text_starts_with(at, PORT_TOKEN_PARAMETER "="))
            continue;
        buffer_printf(&out, "%c%.*s", separator, (int)strcspn(at, "&"), at);
        separator = '&';
    }
    return text_copy(buffer_text(&out));
}

/* A browser trades the token in the URL for a cookie, so that the guest's page never sees it. */
static bool redirects_with_cookie(struct api_request *request, const char *token,
                                  const char *target)
{
    struct http_exchange *http = request->http;

    if (!text_equal(http->head->method, "GET") ||
        !http_field_has(http->head, "Accept", "text/html"))
        return false;

    auto_free char *cookie =
        text_format(INGRESS_COOKIE "=%s; Path=/; HttpOnly; SameSite=Lax%s", token,
                    text_equal(request_scheme(request), "https") ? "; Secure" : "");
    /* Two slashes in front would name another host. */
    auto_free char *location = text_format("/%s", target + strspn(target, "/\\"));
    http_add_field(http, "Set-Cookie", cookie);
    http_add_field(http, "Location", location);
    http_add_field(http, "Cache-Control", "no-store");
    http_reply(http, 302, NULL, bytes_of(NULL, 0));
    return true;
}

/* Each sandbox that E2B's API makes has one setting for all of its ports. */
static bool is_e2b_style(const struct port_setting *setting)
{
    return setting->access && setting->port == ANY_PORT;
}

static int serve(struct api_request *request, const struct port_setting *setting, struct error *err)
{
    const char *token = http_query(&request->http->target, PORT_TOKEN_PARAMETER);
    auto_free char *target = target_without_token(request->http->head->target);
    enum ingress_origin origin = read_host(request) ? ORIGIN_OF_PORT : ORIGIN_OF_API;
    bool is_public = text_equal(setting->access, "public") && request->port != INTERPRETER_PORT;

    if (*target != '/')
        return error_refuse(err, EINVAL, REASON_BAD_REQUEST, "the request's target must be a path");

    bool has_token_in_url = origin == ORIGIN_OF_PORT && opens_port(request, token);
    if (has_token_in_url && redirects_with_cookie(request, token, target))
        return 0;
    request->authorized = has_token_in_url || has_token_in_head(request) || has_cookie(request);
    if (!request->authorized && !is_public)
        return error_refuse(
            err, EACCES, is_e2b_style(setting) ? REASON_FORBIDDEN : REASON_UNAUTHORIZED,
            "this port is private; `berth port ID PORT` prints a URL that opens it");
    if (active_requests_add(request, request->port, err) < 0)
        return error_pass(err);
    return ingress_forward(request, target, origin, setting->host, err);
}

void ingress_report_gone(struct api_request *request, const struct error *failure)
{
    bool is_port = error_is(failure, REASON_PORT_UNREACHABLE);
    struct uuid sandbox = uuid_plain(request->sandbox.text);
    struct port_error_view view = {502, sandbox.text,
                                   is_port ? "The sandbox is running but the port is not open"
                                           : "The sandbox was not found"};

    (void)reply_message(request, 502, port_error_view_message(&view));
}

void ingress_serve(struct api_request *request, const struct dialect *dialect)
{
    struct port_setting setting = {0};
    struct error err = {0};

    if ((control_find_port(request->control, request->sandbox.text, request->port, &request->arena,
                           &setting, &request->caller, &err) >= 0 &&
         serve(request, &setting, &err) >= 0) ||
        request->http->reply_stage != REPLY_NONE)
        return;
    if (error_is(&err, REASON_SANDBOX_NOT_FOUND) ||
        (is_e2b_style(&setting) &&
         (error_is(&err, REASON_SANDBOX_NOT_RUNNING) || error_is(&err, REASON_PORT_UNREACHABLE))))
        ingress_report_gone(request, &err);
    else
        dialect->report(request, &err);
}
