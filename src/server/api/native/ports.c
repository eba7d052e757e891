/* Sessions, the ports that some of them lead to, and who may reach those. */
#include "protocol/api/ports.h"
#include "protocol/api/ids.h"
#include "server/api/active_requests.h"
#include "server/api/ingress.h"
#include "server/api/native/paging.h"
#include "server/api/native/routes.h"
#include "server/api/native/views.h"
#include "server/api/query.h"
#include "server/control/resources/ports.h"

static const char *kind_of(const struct session_record *session)
{
    return !session->port                         ? session->pty ? "terminal" : "process"
           : text_equal(session->protocol, "cdp") ? "protocol"
                                                  : "port";
}

static struct session_view view_session(const struct session_record *session, struct arena *arena)
{
    const char *prefix = !session->port                         ? PROCESS_PREFIX
                         : text_equal(session->protocol, "cdp") ? CDP_SESSION_PREFIX
                                                                : PORT_SESSION_PREFIX;
    struct session_view view = {
        .id = prefixed_id(arena, prefix, session->id.text),
        .sandbox_id = prefixed_id(arena, SANDBOX_PREFIX, session->sandbox.text),
        .kind = kind_of(session),
        .state = session->start ? "pending" : "open",
        .target_port = session->port,
        .target_protocol = session->port ? arena_text(arena, session->protocol) : NULL,
        .created_at_ms = session->created_at_ms,
        .updated_at_ms = session->created_at_ms,
        .expires_at_ms = session->expires_at_ms,
    };

    LIST_ADD(arena, &view.scopes, arena_format(arena, "%s:connect", view.kind));
    return view;
}

/* The route's variant says whether the session is for the DevTools protocol. */
static int create_port_session(struct api_request *request, struct error *err)
{
    auto_session_record struct session_record session = {0};
    bool is_cdp = request->route->variant;
    struct port_session_body body = {0};
    struct attach_token token;

    if (request_decode(request, port_session_body_target(&body), err) < 0)
        return error_pass(err);
    if (is_cdp ? !text_equal(body.protocol, "cdp")
               : !text_equal(body.protocol, "http") && !text_equal(body.protocol, "tcp"))
        return wrong_shape(err, "protocol", is_cdp ? "cdp" : "http or tcp");

    struct port_request wanted = {request->sandbox.text, body.port, body.protocol,
                                  body.expires_in_ms};
    if (control_create_port_session(request->control, &request->caller, &wanted,
                                    &request->idempotency, &session, &token, err) < 0)
        return error_pass(err);

    auto_free char *origin = ingress_url(request, session.sandbox.text, session.port);
    struct session_view view = view_session(&session, &request->arena);
    view.attach = view_attach(&token, &request->arena);
    view.attach.url = arena_format(&request->arena, "/v1/sessions/%s/%s", view.id,
                                   text_equal(session.protocol, "tcp") ? "attach" : "proxy");
    view.attach.host_url =
        arena_format(&request->arena, "%s/?" PORT_TOKEN_PARAMETER "=%s", origin, view.attach.token);
    return reply_message(request, 201, session_view_message(&view));
}

static int check_kind(const char *kind, struct error *err)
{
    if (!kind || text_equal(kind, "process") || text_equal(kind, "terminal") ||
        text_equal(kind, "port") || text_equal(kind, "protocol"))
        return 0;
    return bad_value(err, "kind", "must be process, terminal, port or protocol");
}

static int list_sessions(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    struct session_view_page view = {0};
    struct uuid_list ids = {0};
    struct page_request page;
    const char *kind, *last = NULL;

    if (page_parse(target, "sessions", page_position_is_uuid, &page, err) < 0 ||
        query_text(target, "kind", &kind, err) < 0 || check_kind(kind, err) < 0 ||
        control_list_sessions(request->control, &request->caller, request->sandbox.text,
                              &(struct list_query){.after = page.after, .limit = page.limit},
                              text_equal(kind, "port") || text_equal(kind, "protocol"),
                              &request->arena, &ids, err) < 0)
        return error_pass(err);
    FOR_EACH (id, ids) {
        auto_session_record struct session_record session = {0};

        last = id->text;
        if (control_get_session(request->control, &request->caller, request->sandbox.text, id->text,
                                &session, err) >= 0 &&
            (!kind || text_equal(kind, kind_of(&session))))
            LIST_ADD(&request->arena, &view.data, view_session(&session, &request->arena));
    }
    view.next_cursor = page_cursor(&page, ids.count == page.limit ? last : NULL, &request->arena);
    return reply_message(request, 200, session_view_page_message(&view));
}

/* The route's variant says whether the session is also revoked. */
static int get_session(struct api_request *request, struct error *err)
{
    auto_session_record struct session_record session = {0};
    bool revokes = request->route->variant;

    if (control_get_session(request->control, &request->caller, request->sandbox.text,
                            request->object.text, &session, err) < 0 ||
        (revokes && control_revoke_session(request->control, &session, err) < 0))
        return error_pass(err);

    struct session_view view = view_session(&session, &request->arena);
    if (revokes) {
        active_requests_recheck(request->server);
        view.state = "revoked";
    }
    return reply_message(request, 200, session_view_message(&view));
}

static struct exposure_view view_exposure(struct api_request *request,
                                          const struct port_record *record)
{
    const struct port_setting *setting = &record->setting;
    auto_free char *url = ingress_url(request, request->sandbox.text, setting->port);

    return (struct exposure_view){
        .port = setting->port,
        .protocol = "tcp",
        .visibility = text_equal(setting->access, "public") ? "public" : "private",
        .desired_state = text_equal(setting->access, "closed") ? "closed" : "open",
        .apply_state = "applied",
        .url = setting->port == ANY_PORT ? NULL : arena_text(&request->arena, url),
        .created_at_ms = record->created_at_ms,
        .updated_at_ms = record->updated_at_ms,
    };
}

static int list_ports(struct api_request *request, struct error *err)
{
    struct exposures_reply reply = {0};
    struct port_list ports = {0};

    if (control_list_ports(request->control, &request->caller, request->sandbox.text,
                           &request->arena, &ports, err) < 0)
        return error_pass(err);
    for (size_t i = ports.count; i--;)
        LIST_ADD(&request->arena, &reply.exposures, view_exposure(request, &ports.items[i]));
    return reply_message(request, 200, exposures_reply_message(&reply));
}

/* The route's variant says whether the port is opened or closed. */
static int set_port(struct api_request *request, struct error *err)
{
    auto_free char *number = bytes_to_text(request->parameters[1]);
    struct port_record record = {0};
    struct exposure_body body = {0};
    int64_t port;

    if (!text_to_integer(number, ANY_PORT, UINT16_MAX, &port))
        return bad_value(err, "port", "must be from 1 to 65535, or 0 for all others");
    if (request_decode(request, exposure_body_target(&body), err) < 0)
        return error_pass(err);

    struct port_setting setting = {(int)port, "closed"};
    if (request->route->variant)
        setting.access = body.visibility ? body.visibility : "private";
    if (control_set_port(request->control, &request->caller, request->sandbox.text, &setting,
                         &request->arena, &record, err) < 0)
        return error_pass(err);
    active_requests_recheck(request->server);

    struct exposure_reply reply = {view_exposure(request, &record)};
    return reply_message(request, 200, exposure_reply_message(&reply));
}

static int proxy_to_port(struct api_request *request, struct error *err)
{
    const char *rest = strstr(request->http->head->target, "/proxy");

    if (!request->session.port || !rest)
        return error_refuse(err, EINVAL, REASON_BAD_REQUEST,
                            "the proxy takes a session for a port");
    rest += strlen("/proxy");

    auto_free char *target = text_format("%s%s", *rest == '/' ? "" : "/", rest);
    request->sandbox = request->session.sandbox;
    request->port = request->session.port;
    return ingress_forward(request, target, ORIGIN_OF_API, NULL, err);
}

const struct route native_port_routes[] = {
    {"POST", SANDBOX "/port-sessions", create_port_session, KEY | BODY, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/protocol-sessions", create_port_session, KEY | BODY, .variant = true,
     .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/sessions", list_sessions},
    {"GET", SANDBOX "/sessions/{session_id}", get_session},
    {"DELETE", SANDBOX "/sessions/{session_id}", get_session, .variant = true},
    {"GET", SANDBOX "/ports", list_ports},
    {"POST", SANDBOX "/ports/{port}/open", set_port, KEY | OPTIONAL_BODY, .variant = true},
    {"POST", SANDBOX "/ports/{port}/close", set_port, KEY},
    {"*", SESSION "/proxy", proxy_to_port, .access = ACCESS_ATTACH_TOKEN},
    {"*", SESSION "/proxy/{rest}", proxy_to_port, .access = ACCESS_ATTACH_TOKEN},
    {NULL},
};
