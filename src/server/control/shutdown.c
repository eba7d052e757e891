#include "lib/base/log.h"
#include "protocol/eviction.h"
#include "protocol/reasons.h"
#include "server/control/internal.h"

#define STRAY_TIMEOUT_MS 120000

/* A sandbox that is being deleted, or is gone, needs no suspend. */
static int queue_suspend(struct control *control, const char *sandbox, const char *cause,
                         struct error *err)
{
    struct action_request request = {sandbox, OPERATION_SUSPEND, .cause = cause};
    struct operation_record operation;
    struct caller owner;

    if (find_owner(control->store, sandbox, &owner, err) < 0)
        return error_pass(err);
    if (queue_own_action(control, &owner, &request, &operation, err) < 0 &&
        !error_is(err, REASON_WRONG_STATE) && !error_is(err, REASON_SANDBOX_NOT_FOUND))
        return error_pass(err);
    return 0;
}

static int check_settled(struct control *control, void *sandbox, struct error *err)
{
    struct sandbox_status status = {0};
    struct backlog backlog;

    if (store_get_backlog(control->store, sandbox, &backlog, err) < 0 ||
        store_get_sandbox_status(control->store, sandbox, &status, err) < 0)
        return error_pass(err);
    if (backlog.count)
        return 0;
    if (status.holds_vm)
        return error_say(err, EIO, "it is still %s; the server's log says why",
                         sandbox_state_name(status.state));
    return 1;
}

static void suspend_strays(struct control *control)
{
    const char *sandbox;
    json_t *value;
    struct error err;

    pthread_mutex_lock(&control->lock);
    auto_json json_t *unknown_sandboxes = json_copy(control->unknown_sandboxes);
    pthread_mutex_unlock(&control->lock);

    json_object_foreach (unknown_sandboxes, sandbox, value) {
        auto_json json_t *arguments = json_pack("{s:s}", "sandbox", sandbox);
        auto_fd int fd =
            node_client_stream(control, "sandbox.suspend", arguments, STRAY_TIMEOUT_MS, NULL, &err);

        if (fd < 0 && !error_is(&err, REASON_WRONG_STATE))
            log_warning("suspend sandbox %s: %s", sandbox, err.text);
    }
}

static int suspend_all(struct control *control, const char *cause, struct error *err)
{
    auto_json json_t *sandboxes = NULL;
    auto_json json_t *live = NULL;
    const char *sandbox;
    json_t *revision;

    /* An unsettled one may be about to wake. In this order, none slips between the two. */
    if (node_client_call(control, "node.drain", NULL, NULL, err) < 0 ||
        store_survey(control->store, SANDBOXES_UNSETTLED, &sandboxes, err) < 0 ||
        store_survey(control->store, SANDBOXES_HOLDING_VM, &live, err) < 0)
        return error_pass(err);
    json_object_update(sandboxes, live);

    json_object_foreach (sandboxes, sandbox, revision) {
        if (queue_suspend(control, sandbox, cause, err) < 0)
            return error_wrap(err, "suspend sandbox %s", sandbox);
    }
    suspend_strays(control);
    json_object_foreach (sandboxes, sandbox, revision) {
        if (change_await(control, sandbox, FOREVER, check_settled, (void *)sandbox, err) < 0)
            return error_wrap(err, "suspend sandbox %s", sandbox);
    }
    return 0;
}

int control_shutdown(struct control *control, bool wakes_later, struct error *err)
{
    scoped_lock(&control->shutdown_lock);
    struct error ignored;

    node_client_await(control);
    control->shutting_down = true;
    /* Lets requests that were admitted reach the store. */
    pthread_rwlock_wrlock(&control->admission_lock);
    pthread_rwlock_unlock(&control->admission_lock);
    if (control->node_connector ||
        suspend_all(control, wakes_later ? EVICTED_BY_SHUTDOWN : "shutdown", err) == 0)
        return 0;

    control->shutting_down = false;
    (void)runner_resume_all(control, SANDBOXES_UNSETTLED, &ignored);
    return error_pass(err);
}
