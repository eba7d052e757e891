/* Process and file calls: whether a sandbox can take one, and making it. */
#include "protocol/reasons.h"
#include "server/control/internal.h"
#include "server/control/records/sandbox_status.h"
#include "server/control/resources/access.h"
#include "server/control/resources/commands.h"

/* For the watcher to hear what the node has just told a caller. */
#define REPORT_TIMEOUT_MS 2000
#define WAY_UP_TIMEOUT_MS 120000
/* Removing a large tree is one reply, so this is generous. */
#define REPLY_TIMEOUT_MS (10 * 60 * 1000)

static int not_running(enum sandbox_state state, struct error *err)
{
    const char *way_out = "";

    if (state == SANDBOX_STOPPED || state == SANDBOX_STOPPING)
        way_out = "; start it first";
    else if (state != SANDBOX_FAILED && state != SANDBOX_DELETING)
        way_out = "; wake it first";
    return error_refuse(err, EBUSY, REASON_SANDBOX_NOT_RUNNING, "the sandbox is %s%s",
                        sandbox_state_name(state), way_out);
}

int sandbox_status_check_running(struct store *store, const struct caller *caller,
                                 const char *sandbox, struct error *err)
{
    struct sandbox_status status;
    struct backlog backlog;

    /* In this order, an operation that ends in between is not missed. */
    if (store_get_backlog(store, sandbox, &backlog, err) < 0 ||
        find_sandbox_status(store, caller, sandbox, &status, err) < 0)
        return error_pass(err);
    if (status.state == SANDBOX_RUNNING)
        return 1;
    if (status.state == SANDBOX_CREATING || status.state == SANDBOX_STARTING ||
        sandbox_status_needs_restart(&status) || sandbox_status_is_evicted(&status) ||
        (backlog.moves && operation_goal(backlog.last_kind) == SANDBOX_RUNNING))
        return 0;
    return not_running(status.state, err);
}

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
           sandbox_status_check_running(control->store, caller, id, &ignored) >= 0;
}

struct target {
    const struct caller *caller;
    const char *sandbox;
    bool follows;
};

static int check_guest(struct control *control, void *context, struct error *err)
{
    const struct target *target = context;
    int running =
        sandbox_status_check_running(control->store, target->caller, target->sandbox, err);

    if (running == 0 && eviction_is_pending(control, target->sandbox) &&
        eviction_wake(control, target->sandbox, err) < 0)
        return error_pass(err);
    return running;
}

/* A process's record and output can be read in any state. */
static int check_records(struct control *control, void *context, struct error *err)
{
    const struct target *target = context;
    struct sandbox_status status;

    if (!target->follows && eviction_is_pending(control, target->sandbox))
        return find_sandbox_status(control->store, target->caller, target->sandbox, &status, err) <
                       0
                   ? error_pass(err)
                   : 1;

    int running = check_guest(control, context, err);
    return running < 0 && error_is(err, REASON_SANDBOX_NOT_RUNNING) ? 1 : running;
}

static bool tends_watcher(const char *call)
{
    return text_equal(call, "watcher.poll") || text_equal(call, "watcher.close");
}

static bool needs_guest(const char *call, const json_t *arguments)
{
    return json_object_get(arguments, "start") ||
           !(text_equal(call, "process.list") || text_equal(call, "process.get") ||
             text_equal(call, "process.read") || tends_watcher(call));
}

static int try_call(struct control *control, const struct caller *caller, const char *sandbox,
                    const char *call, json_t *arguments, json_t **ret, struct error *err)
{
    struct target target = {caller, sandbox, json_get_flag(arguments, "follow", false)};
    int ready =
        change_await(control, sandbox, deadline_after(WAY_UP_TIMEOUT_MS),
                     needs_guest(call, arguments) ? check_guest : check_records, &target, err);
    if (ready < 0)
        return ready;
    if (!ready)
        return error_refuse(err, EAGAIN, REASON_NOT_READY,
                            "the sandbox is still starting, or waiting for room; try again");

    /* The wait for the sandbox can outlast the token. */
    struct credential credential = caller->credential;
    if (control_check_credential(control, &credential, err) < 0)
        return error_pass(err);

    auto_json json_t *request =
        json_pack("{ss ss}", "sandbox", sandbox, "project", caller->project);
    json_object_update_missing(request, arguments);
    int fd = node_client_stream(control, call, request, REPLY_TIMEOUT_MS, ret, err);

    /* A sandbox that has failed may be unknown to the node, but not to its owner. */
    if (fd < 0 && error_is(err, REASON_SANDBOX_NOT_FOUND) &&
        control_state_of(control, caller, sandbox) == SANDBOX_FAILED)
        return not_running(SANDBOX_FAILED, err);
    return fd;
}

int control_stream(struct control *control, const struct caller *caller, const char *sandbox,
                   const char *call, json_t *arguments, json_t **ret, struct error *err)
{
    bool starts = json_object_get(arguments, "start") || text_equal(call, "process.start");
    struct error ignored;

    node_client_await(control);
    if (!tends_watcher(call))
        (void)store_note_access(control->store, caller->project, sandbox, &ignored);
    int fd = try_call(control, caller, sandbox, call, arguments, ret, err);
    if (fd < 0 && error_is(err, REASON_SANDBOX_NOT_RUNNING) && needs_guest(call, arguments) &&
        (idle_wake(control, caller, sandbox, starts) ||
         control_await_return(control, caller, sandbox)))
        return try_call(control, caller, sandbox, call, arguments, ret, err);
    return fd;
}

int control_stats(struct control *control, const struct caller *caller, const char *sandbox,
                  json_t **ret, struct error *err)
{
    auto_json json_t *request = json_pack("{s:s, s:b}", "sandbox", sandbox, "guest", true);
    struct sandbox_status status;

    node_client_await(control);
    if (find_sandbox_status(control->store, caller, sandbox, &status, err) < 0)
        return error_pass(err);
    if (status.observed != SANDBOX_RUNNING && status.observed != SANDBOX_PAUSED)
        return not_running(status.state, err);
    return node_client_call(control, "sandbox.stats", request, ret, err);
}

int control_call(struct control *control, const struct caller *caller, const char *sandbox,
                 const char *call, json_t *arguments, json_t **ret, struct error *err)
{
    auto_fd int fd = control_stream(control, caller, sandbox, call, arguments, ret, err);

    return fd < 0 ? fd : 0;
}
