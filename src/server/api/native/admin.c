/* Backups, checks, logs and metrics, for whoever runs the server. */
#include "protocol/api/admin.h"
#include "server/api/metrics.h"
#include "server/api/native/replies.h"
#include "server/api/native/routes.h"
#include "server/control/resources/admin.h"

static int stage_backup(struct api_request *request, struct error *err)
{
    return control_stage_backup(request->control, err) < 0 ? error_pass(err) : reply_ok(request);
}

static int check_server(struct api_request *request, struct error *err)
{
    struct node_finding_list findings = {0};
    struct check_body body = {0};
    struct check_view view = {0};

    if (request_decode(request, check_body_target(&body), err) < 0 ||
        control_check(request->control, body.repair, &request->arena, &findings, err) < 0)
        return error_pass(err);
    FOR_EACH (finding, findings)
        LIST_ADD(&request->arena, &view.findings,
                 {finding->path, finding->problem, finding->repaired});
    return reply_message(request, 200, check_view_message(&view));
}

static int get_system_logs(struct api_request *request, struct error *err)
{
    struct sandbox_logs logs = {0};

    if (control_system_logs(request->control, &request->caller, request->sandbox.text,
                            &request->arena, &logs, err) < 0)
        return error_pass(err);

    struct system_logs_view view = {logs.console, logs.host};
    return reply_message(request, 200, system_logs_view_message(&view));
}

static int get_metrics(struct api_request *request, struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (metrics_write(request->control, &text, err) < 0)
        return error_pass(err);
    http_reply(request->http, 200, "text/plain; version=0.0.4", buffer_bytes(&text));
    return 0;
}

const struct route native_admin_routes[] = {
    {"POST", "/v1/server:stage_backup", stage_backup, .rights = FOR_OPERATOR},
    {"POST", "/v1/server:check", check_server, OPTIONAL_BODY, .rights = FOR_OPERATOR},
    {"GET", "/metrics", get_metrics, .rights = FOR_OPERATOR},
    {"GET", SANDBOX "/system-logs", get_system_logs, .rights = FOR_OPERATOR},
    {NULL},
};
