/* Routes for whoever runs the server. */
#include "server/control/resources/admin.h"

#include "protocol/api/input_json.h"
#include "server/api/metrics.h"
#include "server/api/native/handlers.h"

int native_stage_backup(struct api_request *request, struct error *err)
{
    return control_stage_backup(request->control, err) < 0 ? error_pass(err)
                                                           : native_health(request, err);
}

int native_check(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    bool repairs = input_flag(&input, "repair", false);
    json_t *findings = NULL;

    if (input_result(&input) < 0 || control_check(request->control, repairs, &findings, err) < 0)
        return error_pass(err);
    return reply_json(request, 200, json_pack("{so}", "findings", findings));
}

int native_system_logs(struct api_request *request, struct error *err)
{
    json_t *logs = NULL;

    if (control_system_logs(request->control, &request->caller, request->sandbox.text, &logs, err) <
        0)
        return error_pass(err);
    return reply_json(request, 200, logs);
}

int native_metrics(struct api_request *request, struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (metrics_write(request->control, &text, err) < 0)
        return error_pass(err);
    http_reply(request->http, 200, "text/plain; version=0.0.4", buffer_bytes(&text));
    return 0;
}
