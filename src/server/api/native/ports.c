/* Sessions, the ports that some of them lead to, and who may reach those. */
#include "server/control/resources/ports.h"

#include "protocol/api/input_json.h"
#include "protocol/reasons.h"
#include "server/api/active_requests.h"
#include "server/api/native/handlers.h"
#include "server/api/native/ids.h"
#include "server/api/native/paging.h"
#include "server/api/native/views.h"
#include "server/api/query.h"

static const char *kind_of(const struct session_record *session)
{
    return !session->port                         ? session->pty ? "terminal" : "process"
           : text_equal(session->protocol, "cdp") ? "protocol"
                                                  : "port";
}

static json_t *view_session(const struct session_record *session, const char *state)
{
    const char *prefix = !session->port                         ? PROCESS_PREFIX
                         : text_equal(session->protocol, "cdp") ? CDP_SESSION_PREFIX
                                                                : PORT_SESSION_PREFIX;

    return json_pack(
        "{so so ss ss si sn s[s+] so ss? sn sn so so so}", "id",
        native_id(prefix, session->id.text), "sandbox_id",
        native_id(SANDBOX_PREFIX, session->sandbox.text), "kind", kind_of(session), "state",
        state            ? state
        : session->start ? "pending"
                         : "open",
        "reconnect_count", 0, "last_reconnect_reason", "scopes", kind_of(session), ":connect",
        "target_port", session->port ? json_integer(session->port) : json_null(), "target_protocol",
        session->port ? session->protocol : NULL, "target_path", "attach", "created_at",
        view_time(session->created_at_ms), "updated_at", view_time(session->created_at_ms),
        "expires_at", view_time(session->expires_at_ms));
}

static json_t *view_attach(const struct api_request *request, const char *id,
                           const struct session_record *session, const struct attach_token *token)
{
    auto_free char *origin = ingress_url(request, session->sandbox.text, session->port);
    bool is_tcp = text_equal(session->protocol, "tcp");

    return json_pack("{so sn so so s[sss] so}", "url",
                     json_sprintf("/v1/sessions/%s/%s", id, is_tcp ? "attach" : "proxy"),
                     "events_url", "token", native_id(ATTACH_TOKEN_PREFIX, token->text),
                     "expires_at", view_time(token->expires_at_ms), "token_transport",
                     "first_frame", "sec_websocket_protocol", "authorization_header", "host_url",
                     json_sprintf("%s/?" PORT_TOKEN_PARAMETER "=" ATTACH_TOKEN_PREFIX "%s", origin,
                                  token->text));
}

int native_create_port_session(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    struct port_request wanted = {
        request->sandbox.text, (int)input_integer(&input, "port", 1, UINT16_MAX, 0),
        input_text(&input, "protocol", 0, SIZE_MAX), input_duration(&input, "expires_in")};
    auto_session_record struct session_record session = {0};
    bool is_cdp = request->route->variant;
    struct attach_token token;

    input_require(&input, "port");
    input_require(&input, "protocol");
    if (is_cdp ? !text_equal(wanted.protocol, "cdp")
               : !text_equal(wanted.protocol, "http") && !text_equal(wanted.protocol, "tcp"))
        input_reject_shape(&input, "protocol", is_cdp ? "cdp" : "http or tcp");
    if (input_result(&input) < 0 ||
        control_create_port_session(request->control, &request->caller, &wanted,
                                    &request->idempotency, &session, &token, err) < 0)
        return error_pass(err);

    json_t *view = view_session(&session, NULL);
    json_object_set_new(view, "attach",
                        view_attach(request, json_get_text(view, "id", ""), &session, &token));
    return reply_json(request, 201, view);
}

static int check_kind(const char *kind, struct error *err)
{
    if (!kind || text_equal(kind, "process") || text_equal(kind, "terminal") ||
        text_equal(kind, "port") || text_equal(kind, "protocol"))
        return 0;
    return bad_value(err, "kind", "must be process, terminal, port or protocol");
}

int native_list_sessions(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    auto_json json_t *ids = NULL;
    struct page_request page;
    const char *kind, *last = NULL;

    if (page_parse(target, "sessions", page_position_is_uuid, &page, err) < 0 ||
        query_text(target, "kind", &kind, err) < 0 || check_kind(kind, err) < 0 ||
        control_list_sessions(request->control, &request->caller, request->sandbox.text,
                              &(struct list_query){.after = page.after, .limit = page.limit},
                              text_equal(kind, "port") || text_equal(kind, "protocol"), &ids,
                              err) < 0)
        return error_pass(err);

    json_t *items = json_array();
    for (size_t i = 0; i < json_array_size(ids); i++) {
        auto_session_record struct session_record session = {0};

        last = json_string_value(json_array_get(ids, i));
        if (control_get_session(request->control, &request->caller, request->sandbox.text, last,
                                &session, err) >= 0 &&
            (!kind || text_equal(kind, kind_of(&session))))
            json_array_append_new(items, view_session(&session, NULL));
    }
    return page_reply(request, &page, items, json_array_size(ids) == page.limit ? last : NULL);
}

int native_get_session(struct api_request *request, struct error *err)
{
    auto_session_record struct session_record session = {0};
    bool revokes = request->route->variant;

    if (control_get_session(request->control, &request->caller, request->sandbox.text,
                            request->object.text, &session, err) < 0 ||
        (revokes && control_revoke_session(request->control, &session, err) < 0))
        return error_pass(err);
    if (revokes)
        active_requests_review(request->server);
    return reply_json(request, 200, view_session(&session, revokes ? "revoked" : NULL));
}

static json_t *view_exposure(const struct api_request *request, const json_t *setting)
{
    const char *access = json_get_text(setting, "access", "");
    int port = (int)json_get_integer(setting, "port", 0);
    auto_free char *url = ingress_url(request, request->sandbox.text, port);

    return json_pack("{si ss ss ss ss sn ss? so so}", "port", port, "protocol", "tcp", "visibility",
                     text_equal(access, "public") ? "public" : "private", "desired_state",
                     text_equal(access, "closed") ? "closed" : "open", "apply_state", "applied",
                     "last_error", "url", port == ANY_PORT ? NULL : url, "created_at",
                     view_time(json_get_integer(setting, "created_at_ms", 0)), "updated_at",
                     view_time(json_get_integer(setting, "updated_at_ms", 0)));
}

int native_list_ports(struct api_request *request, struct error *err)
{
    auto_json json_t *settings = NULL;

    if (control_list_ports(request->control, &request->caller, request->sandbox.text, &settings,
                           err) < 0)
        return error_pass(err);

    json_t *exposures = json_array();
    for (size_t i = json_array_size(settings); i--;)
        json_array_append_new(exposures, view_exposure(request, json_array_get(settings, i)));
    return reply_json(request, 200, json_pack("{so}", "exposures", exposures));
}

int native_set_port(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    const char *visibility = input_text(&input, "visibility", 0, SIZE_MAX);
    const char *protocol = input_text(&input, "protocol", 0, SIZE_MAX);
    auto_free char *number = bytes_to_text(request->parameters[1]);
    auto_json json_t *setting = NULL;
    int64_t port;

    if (!text_to_integer(number, ANY_PORT, UINT16_MAX, &port))
        return bad_value(err, "port", "must be from 1 to 65535, or 0 for all others");
    if (visibility && !text_equal(visibility, "private") && !text_equal(visibility, "public"))
        input_reject_shape(&input, "visibility", "private or public");
    if (protocol && !text_equal(protocol, "tcp"))
        input_reject_shape(&input, "protocol", "tcp");
    if (input_result(&input) < 0 ||
        control_set_port(request->control, &request->caller, request->sandbox.text,
                         &(struct port_setting){(int)port, !request->route->variant ? "closed"
                                                           : visibility             ? visibility
                                                                                    : "private"},
                         &setting, err) < 0)
        return error_pass(err);
    active_requests_review(request->server);
    return reply_json(request, 200, json_pack("{so}", "exposure", view_exposure(request, setting)));
}

int native_proxy(struct api_request *request, struct error *err)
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
