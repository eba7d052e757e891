#include "server/api/router.h"

#include "lib/base/log.h"
#include "protocol/reasons.h"
#include "server/api/active_requests.h"
#include "server/api/audit.h"
#include "server/api/metrics.h"

bool route_matches(const char *pattern, const char *path, struct bytes ret[ROUTE_PARAMETER_LIMIT])
{
    size_t count = 0;

    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        bool is_rest = text_equal(pattern, "{rest}");
        size_t length = strcspn(path, is_rest ? "" : "/:");
        if ((!length && !is_rest) || count == ROUTE_PARAMETER_LIMIT)
            return false;
        ret[count++] = bytes_of(path, length);
        path += length;
        pattern = strchr(pattern, '}') + 1;
    }
    return !*path;
}

static bool takes_method(const struct route *route, const char *method)
{
    /* Health checkers use HEAD. Other routes refuse it, since their GET may start a process or
     * never end. */
    return text_equal(route->method, method) || text_equal(route->method, "*") ||
           (route->access == ACCESS_PUBLIC && text_equal(method, "HEAD"));
}

static int find_route(const struct dialect *dialect, struct api_request *request, struct error *err)
{
    const char *method = request->http->head->method;
    auto_buffer struct buffer allowed = {0};

    if (dialect->alias && text_starts_with(request->path, dialect->alias))
        request->path += strlen(dialect->alias);
    FOR_EACH_ROUTE (route, dialect) {
        if (!route_matches(route->pattern, request->path, request->parameters))
            continue;
        if (takes_method(route, method)) {
            request->route = route;
            return 0;
        }
        buffer_printf(&allowed, "%s%s", allowed.len ? ", " : "", route->method);
    }
    if (!allowed.len)
        return error_refuse(err, ENOENT, REASON_NO_ROUTE,
                            "no such route; /openapi.json lists them");
    http_add_field(request->http, "Allow", buffer_text(&allowed));
    return error_refuse(err, EINVAL, REASON_WRONG_METHOD, "this route takes %s, not %s",
                        buffer_text(&allowed), method);
}

bool dialect_has_path(const struct dialect *dialect, const char *path)
{
    struct bytes parameters[ROUTE_PARAMETER_LIMIT];

    FOR_EACH_ROUTE (route, dialect) {
        if (route_matches(route->pattern, path, parameters))
            return true;
    }
    return false;
}

static int check_api_token(struct api_request *request, const char *token, struct error *err)
{
    const char *project = http_field(request->http->head, "X-Berth-Project");
    const struct route *route = request->route;
    struct caller *caller = &request->caller;

    if (control_authenticate(request->control, token, caller, err) < 0 ||
        (project && control_enter_project(request->control, caller, project, err) < 0))
        return error_pass(err);
    if (route->rights & FOR_OPERATOR && !caller->is_operator)
        return error_refuse(err, EACCES, REASON_FORBIDDEN, "this call needs the operator's token");
    if (*caller->sandbox.text && !(route->rights & FOR_SANDBOX))
        return error_refuse(err, EACCES, REASON_FORBIDDEN,
                            "the token is for one sandbox, and not for this call");
    if (caller->is_read_only && !text_equal(route->method, "GET") &&
        !(route->rights & (ONLY_READS | FOR_READERS)))
        return error_refuse(err, EACCES, REASON_FORBIDDEN, "the token is read-only");
    return 0;
}

static int admit(struct api_request *request, struct error *err)
{
    request->authorized = true;
    /* A WebSocket that sends its token as a frame was answered before it could be audited. */
    if (request->http->status)
        audit_record(request);
    return active_requests_add(request, request->session.port, err);
}

int router_authorize(struct api_request *request, const char *token, struct error *err)
{
    int result = request->route->access == ACCESS_API_TOKEN
                     ? check_api_token(request, token, err)
                     : control_open_session(request->control, request->object.text, token,
                                            &request->session, &request->caller, err);

    return result < 0 ? result : admit(request, err);
}

static int check_access(const struct dialect *dialect, struct api_request *request,
                        struct error *err)
{
    auto_buffer struct buffer storage = {0};
    const char *token = NULL;

    if (request->route->access == ACCESS_PUBLIC)
        return 0;
    if (request->route->access == ACCESS_DERIVED)
        return dialect->check_derived(request, err) < 0 ? error_pass(err) : admit(request, err);
    if (dialect->find_token(request, &storage, &token, err) < 0)
        return error_pass(err);
    if (!token && request->route->access == ACCESS_ATTACH_TOKEN_OR_LATER)
        return 0;
    return router_authorize(request, token, err);
}

static void serve(const struct dialect *dialect, struct api_request *request)
{
    struct error err = {0};

    if (find_route(dialect, request, &err) >= 0 && check_access(dialect, request, &err) >= 0 &&
        (!dialect->prepare || dialect->prepare(request, &err) >= 0) &&
        request->route->handle(request, &err) >= 0)
        return;

    if (request->http->reply_stage == REPLY_NONE)
        dialect->report(request, &err);
    else if (request->http->reply_stage == REPLY_STREAMING)
        log_warning("the reply was cut: %s", err.text);
}

static void audit_reply(void *context)
{
    struct api_request *request = context;

    if (request->authorized || request->http->status != 101)
        audit_record(request);
}

void router_dispatch(const struct dialect *dialect, struct api_request *request)
{
    int64_t began_ns = clock_steady_ns();

    request->http->on_reply = audit_reply;
    request->http->context = request;
    serve(dialect, request);
    request->http->on_reply = NULL;
    metrics_count(request, began_ns);
    audit_record(request);
    /* The log shows the pattern and not the path, which may hold text from a guest's web page. */
    if (text_equal(request->server->options->config->log_requests, "yes") && request->route)
        log_info("%s %s: %d in %.1f ms", request->route->method, request->route->pattern,
                 request->http->status, (double)(clock_steady_ns() - began_ns) / 1e6);
}
