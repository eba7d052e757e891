/* The server itself, and its templates. */
#include <sys/eventfd.h>

#include "protocol/api/input_json.h"
#include "protocol/reasons.h"
#include "server/api/native/handlers.h"
#include "server/api/native/openapi.h"
#include "server/api/native/paging.h"
#include "server/api/native/views.h"

int native_health(struct api_request *request, struct error *err)
{
    return reply_json(request, 200, json_pack("{s:b}", "ok", true));
}

int native_readiness(struct api_request *request, struct error *err)
{
    if (control_ready(request->control, err) < 0) {
        error_set_reason(err, REASON_NOT_READY);
        return error_pass(err);
    }
    return native_health(request, err);
}

int native_openapi(struct api_request *request, struct error *err)
{
    http_reply(request->http, 200, "application/json", bytes_of_text(openapi_document));
    return 0;
}

int native_server_info(struct api_request *request, struct error *err)
{
    json_t *info = NULL;

    if (control_server_info(request->control, &info, err) < 0)
        return error_pass(err);
    json_object_update_new(info,
                           json_pack("{ss ss}", "domain", request->server->options->config->domain,
                                     "project", request->caller.project));
    return reply_json(request, 200, info);
}

int native_shutdown(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    bool wakes_later = input_flag(&input, "wake_later", false);

    if (input_result(&input) < 0 || control_shutdown(request->control, wakes_later, err) < 0)
        return error_pass(err);
    request->http->keep_alive = false;
    (void)native_health(request, err);
    if (eventfd_write(request->server->stop_fd, 1) < 0)
        return error_set(err, errno, "stop the server");
    return 0;
}
