/* The routes of E2B's daemon, envd. The server answers them, and no such daemon runs in a guest. */
#include "server/api/e2b/connect.h"
#include "server/api/e2b/dialect.h"
#include "server/api/e2b/envd_access.h"
#include "server/api/e2b/envd_files.h"
#include "server/api/e2b/envd_filesystem.h"
#include "server/api/e2b/envd_processes.h"
#include "server/api/e2b/envd_watch.h"
#include "server/api/e2b/lifecycle.h"
#include "server/api/ingress.h"
#include "server/control/resources/ports.h"
#include "server/control/resources/sandboxes.h"

#define BODY_LIMIT (24 * MIB)
#define PROCESS "/process.Process/"
#define FILESYSTEM "/filesystem.Filesystem/"

/* The flags of a route. One with neither is plain HTTP, and not Connect. */
enum envd_needs {
    UNARY = 1,
    STREAM = 2,
};

static int report_health(struct api_request *request, struct error *err)
{
    struct port_setting setting = {0};
    struct caller owner;

    if (control_find_port(request->control, request->sandbox.text, ANY_PORT, &request->arena,
                          &setting, &owner, err) < 0)
        return error_pass(err);
    if (!e2b_is_running(control_state_of(request->control, &owner, request->sandbox.text)))
        return error_refuse(err, EBUSY, REASON_SANDBOX_NOT_RUNNING, "the sandbox is not running");
    return e2b_no_content(request);
}

static const struct route routes[] = {
    {"GET", "/health", report_health, 0, ACCESS_PUBLIC},
    {"GET", "/files", envd_download, 0, ACCESS_DERIVED},
    {"POST", "/files", envd_upload, 0, ACCESS_DERIVED},
    {"POST", PROCESS "Start", envd_start, STREAM, ACCESS_DERIVED},
    {"POST", PROCESS "Connect", envd_connect, STREAM, ACCESS_DERIVED},
    {"POST", PROCESS "List", envd_list_processes, UNARY, ACCESS_DERIVED},
    {"POST", PROCESS "SendInput", envd_send_input, UNARY, ACCESS_DERIVED},
    {"POST", PROCESS "CloseStdin", envd_send_input, UNARY, ACCESS_DERIVED, true},
    {"POST", PROCESS "SendSignal", envd_signal, UNARY, ACCESS_DERIVED},
    {"POST", PROCESS "Update", envd_resize, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "Stat", envd_stat, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "MakeDir", envd_make_folder, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "Move", envd_move, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "Remove", envd_remove, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "ListDir", envd_list, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "WatchDir", envd_watch, STREAM, ACCESS_DERIVED},
    {"POST", FILESYSTEM "CreateWatcher", envd_create_watcher, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "GetWatcherEvents", envd_poll_watcher, UNARY, ACCESS_DERIVED},
    {"POST", FILESYSTEM "RemoveWatcher", envd_poll_watcher, UNARY, ACCESS_DERIVED, true},
    {NULL},
};

static int prepare(struct api_request *request, struct error *err)
{
    if (request->route->needs == STREAM)
        return connect_read_request(request, BODY_LIMIT, err);
    return request->route->needs ? request_read_json(request, BODY_LIMIT, true, err) : 0;
}

static void report(struct api_request *request, const struct error *failure)
{
    unsigned kind = request->route ? request->route->needs : 0;
    struct error reworded = *failure;

    if (connect_is_about_sandbox(failure)) {
        ingress_report_gone(request, failure);
    } else if (kind == STREAM && !error_is(failure, REASON_UNAUTHORIZED)) {
        (void)connect_end(request, failure, &reworded);
    } else if (kind) {
        connect_report(request, failure);
    } else {
        if (error_is(failure, REASON_UNKNOWN_USER) || e2b_status(failure) == 409)
            error_set_reason(&reworded,
                             e2b_status(failure) == 409 ? REASON_BAD_REQUEST : REASON_UNAUTHORIZED);
        e2b_report(request, &reworded);
    }
}

const struct dialect envd_dialect = {
    .tables = ROUTE_TABLES(routes),
    .prepare = prepare,
    .report = report,
    .check_derived = envd_check_access,
};
