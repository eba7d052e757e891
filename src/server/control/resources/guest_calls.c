#include "server/control/resources/guest_calls.h"

#include "server/control/core/changes.h"
#include "server/control/operations/eviction.h"
#include "server/control/operations/idle_actions.h"
#include "server/control/operations/routing.h"
#include "server/control/records/lookup.h"
#include "server/control/records/readiness.h"
#include "server/control/records/sandbox_status.h"
#include "server/control/resources/access.h"
#include "server/store/settings.h"

/* How long the store may lag behind what the node has just told a caller. */
#define REPORT_TIMEOUT_MS 2000
#define WAY_UP_TIMEOUT_MS 120000
/* Removing a large tree is one reply, so this is generous. */
#define REPLY_TIMEOUT_MS (10 * 60 * 1000)

static int check_not_running(struct control *control, void *sandbox, struct error *err)
{
    struct sandbox_status status = {0};

    if (store_get_sandbox_status(control->store, sandbox, &status, err) < 0)
        return error_pass(err);
    return status.state != SANDBOX_RUNNING && status.state != SANDBOX_SUSPENDING;
}

bool control_await_return(struct control *control, const struct caller *caller, const char *id)
{
    struct error ignored;

    return change_await(control, id, deadline_after(REPORT_TIMEOUT_MS), check_not_running,
                        (void *)id, &ignored) > 0 &&
           readiness_check(control->store, caller, id, &ignored) >= 0;
}

struct wait {
    const struct caller *caller;
    const char *sandbox;
    bool follows;
};

static int check_guest(struct control *control, void *context, struct error *err)
{
    const struct wait *wait = context;
    int running = readiness_check(control->store, wait->caller, wait->sandbox, err);

    if (running == 0 && eviction_is_pending(control, wait->sandbox) &&
        eviction_wake(control, wait->sandbox, err) < 0)
        return error_pass(err);
    return running;
}

/* A process's record and output can be read in any state. */
static int check_records(struct control *control, void *context, struct error *err)
{
    const struct wait *wait = context;
    struct sandbox_status status;

    if (!wait->follows && eviction_is_pending(control, wait->sandbox))
        return find_sandbox_status(control->store, wait->caller, wait->sandbox, &status, err) < 0
                   ? error_pass(err)
                   : 1;

    int running = check_guest(control, context, err);
    return running < 0 && error_is(err, REASON_SANDBOX_NOT_RUNNING) ? 1 : running;
}

/* Polling or closing a file watcher does not count as an access. */
static bool tends_file_watcher(struct rpc rpc)
{
    return rpc.id == CALL_WATCHER_POLL || rpc.id == CALL_WATCHER_CLOSE;
}

/* NULL for any other call than process.read. */
static const struct process_read_request *read_request_of(struct rpc rpc)
{
    return rpc.request.schema == process_read_request_schema() ? rpc.request.value : NULL;
}

static bool starts_command(struct rpc rpc)
{
    const struct process_read_request *read = read_request_of(rpc);

    return rpc.id == CALL_PROCESS_START || (read && read->start);
}

static bool needs_guest(struct rpc rpc)
{
    return starts_command(rpc) || !(call_has(rpc.id, WORKS_OFFLINE) || tends_file_watcher(rpc));
}

static int try_call(struct control *control, const struct caller *caller, const char *sandbox,
                    struct rpc rpc, struct error *err)
{
    const struct process_read_request *read = read_request_of(rpc);
    struct wait wait = {caller, sandbox, read && read->follow};
    int ready = change_await(control, sandbox, deadline_after(WAY_UP_TIMEOUT_MS),
                             needs_guest(rpc) ? check_guest : check_records, &wait, err);

    if (ready < 0)
        return ready;
    if (!ready)
        return error_refuse(err, EAGAIN, REASON_NOT_READY,
                            "the sandbox is still starting, or waiting for room; try again");

    /* The wait for the sandbox can outlast the token. */
    struct credential credential = caller->credential;
    if (control_check_credential(control, &credential, err) < 0)
        return error_pass(err);

    int fd = stream_from_sandbox(control, caller->project, sandbox, rpc, REPLY_TIMEOUT_MS, err);
    struct sandbox_status status;
    struct error ignored;

    /* The node may not know a sandbox that has failed, but its owner is still told its state. */
    if (fd < 0 && error_is(err, REASON_SANDBOX_NOT_FOUND) &&
        find_sandbox_status(control->store, caller, sandbox, &status, &ignored) >= 0 &&
        status.state == SANDBOX_FAILED)
        return refuse_not_running(SANDBOX_FAILED, err);
    return fd;
}

int control_stream(struct control *control, const struct caller *caller, const char *sandbox,
                   struct rpc rpc, struct error *err)
{
    struct error ignored;

    node_client_await(control);
    if (!tends_file_watcher(rpc))
        (void)store_note_access(control->store, caller->project, sandbox, &ignored);

    int fd = try_call(control, caller, sandbox, rpc, err);
    if (fd < 0 && error_is(err, REASON_SANDBOX_NOT_RUNNING) && needs_guest(rpc) &&
        (idle_wake(control, caller, sandbox, starts_command(rpc)) ||
         control_await_return(control, caller, sandbox)))
        return try_call(control, caller, sandbox, rpc, err);
    return fd;
}

int control_call(struct control *control, const struct caller *caller, const char *sandbox,
                 struct rpc rpc, struct error *err)
{
    auto_fd int fd = control_stream(control, caller, sandbox, rpc, err);

    return fd < 0 ? fd : 0;
}

int control_stats(struct control *control, const struct caller *caller, const char *sandbox,
                  struct sandbox_stats *ret, struct error *err)
{
    struct stats_request request = {.guest = true};
    struct sandbox_status status;

    node_client_await(control);
    if (find_sandbox_status(control->store, caller, sandbox, &status, err) < 0)
        return error_pass(err);
    if (!state_is_live(status.observed))
        return refuse_not_running(status.state, err);
    return call_about_sandbox(control, sandbox, rpc_sandbox_stats(&request, NULL, ret),
                              QUICK_CALL_TIMEOUT_MS, err);
}
