/* The server's health, its description and its shutdown. */
#include <sys/eventfd.h>

#include "protocol/api/admin.h"
#include "server/api/native/openapi.h"
#include "server/api/native/replies.h"
#include "server/api/native/routes.h"
#include "server/control/control.h"
#include "server/control/resources/server_info.h"

static int get_health(struct api_request *request, struct error *err)
{
    return reply_ok(request);
}

static int get_readiness(struct api_request *request, struct error *err)
{
    if (control_ready(request->control, err) < 0) {
        error_set_reason(err, REASON_NOT_READY);
        return error_pass(err);
    }
    return reply_ok(request);
}

static int get_openapi(struct api_request *request, struct error *err)
{
    http_reply(request->http, 200, "application/json", bytes_of_text(openapi_document));
    return 0;
}

static int get_server_info(struct api_request *request, struct error *err)
{
    struct node_info info = {0};

    if (control_server_info(request->control, &request->arena, &info, err) < 0)
        return error_pass(err);

    struct server_view view = {
        .vmm = info.vmm,
        .accel = info.accel,
        .vmm_version = info.vmm_version,
        .pool_ready = info.pool_ready,
        .pool_size = info.pool_size,
        .run = info.run.text,
        .live_sandboxes = info.capacity.live_sandboxes,
        .max_sandboxes = info.capacity.max_sandboxes,
        .promised_mib = info.capacity.promised_mib,
        .max_memory_mib = info.capacity.max_memory_mib,
        .room_mib = info.capacity.room_mib,
        .version = BERTH_VERSION,
        .domain = request->server->options->config->domain,
        .project = request->caller.project,
    };
    return reply_message(request, 200, server_view_message(&view));
}

static int shut_down(struct api_request *request, struct error *err)
{
    struct shutdown_body body = {0};

    if (request_decode(request, shutdown_body_target(&body), err) < 0 ||
        control_shutdown(request->control, body.wake_later, err) < 0)
        return error_pass(err);
    request->http->keep_alive = false;
    (void)reply_ok(request);
    if (eventfd_write(request->server->stop_fd, 1) < 0)
        return error_set(err, errno, "stop the server");
    return 0;
}

const struct route native_server_routes[] = {
    {"GET", "/healthz", get_health, .access = ACCESS_PUBLIC},
    {"GET", "/readyz", get_readiness, .access = ACCESS_PUBLIC},
    {"GET", "/openapi.json", get_openapi, .access = ACCESS_PUBLIC},
    {"GET", "/openapi-m1.json", get_openapi, .access = ACCESS_PUBLIC},
    {"GET", "/v1/server", get_server_info, .rights = FOR_SANDBOX},
    {"POST", "/v1/server:shutdown", shut_down, OPTIONAL_BODY, .rights = FOR_OPERATOR},
    {NULL},
};
