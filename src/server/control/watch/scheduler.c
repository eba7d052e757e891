/* What control does by the clock: idle policies, lifetimes, periodic snapshots, the wakes of
 * displaced sandboxes, and collection. */
#include <poll.h>

#include "lib/base/log.h"
#include "server/control/internal.h"
#include "server/control/nodes/node_links.h"
#include "server/control/resources/storage.h"

#define TICK_MS 250
#define SLOW_TICK_MS 1000
#define COLLECT_INTERVAL_MS (10 * 60 * 1000)
#define COMPLAINT_INTERVAL_MS 60000

typedef int sandbox_task(struct control *control, const char *sandbox, struct error *err);

/* One sandbox's trouble does not keep the others from their turn. */
static int run_for_each(struct control *control, enum sandbox_set set, sandbox_task *task,
                        struct error *err)
{
    auto_json json_t *due = NULL;
    const char *sandbox;
    json_t *revision;
    struct error failure;
    int result = store_survey(control->store, set, &due, err);

    json_object_foreach (due, sandbox, revision) {
        if (!control->closing && task(control, sandbox, &failure) < 0 && failure.code != ENOENT) {
            *err = failure;
            result = error_wrap(err, "sandbox %s", sandbox);
        }
    }
    return result;
}

static int end_life(struct control *control, const char *sandbox, struct error *err)
{
    struct action_request request = {sandbox, OPERATION_DELETE, .cause = "lifetime"};
    struct caller owner;

    if (find_owner(control->store, sandbox, &owner, err) < 0)
        return error_pass(err);
    return control_act(control, &owner, &request, NULL, 0, NULL, err);
}

static int tidy(struct control *control, struct error *err)
{
    if (!control->needs_cleanup)
        return 0;
    control->needs_cleanup = false;
    if (volumes_work(control, err) >= 0 && snapshots_tidy(control, err) >= 0)
        return 0;
    control->needs_cleanup = true;
    return error_pass(err);
}

/* Operations whose replica has gone, and in direct mode the host's room. */
static int look_around(struct control *control, struct error *err)
{
    if (!control->node_connector)
        return node_link_refresh(control, "", err);
    if (runner_resume_all(control, SANDBOXES_WITH_WORK, err) < 0 || volumes_work(control, err) < 0)
        return error_pass(err);
    return nodes_drain(control, err);
}

void *scheduler_run(void *argument)
{
    struct control *control = argument;
    int64_t collect_at = deadline_after(COLLECT_INTERVAL_MS);
    int64_t look_at = 0, quiet_until = 0;

    while (io_wait(control->closing_fd, POLLIN, deadline_after(TICK_MS)) == -ETIMEDOUT) {
        struct error err;

        if (control_ready(control, &err) < 0 ||
            liveness_check_database(control, control->store, &err) < 0)
            continue;
        bool failed = tidy(control, &err) < 0, leads = liveness_is_leader(control);
        if (leads) {
            failed |= run_for_each(control, SANDBOXES_IDLE_DUE, idle_check_sandbox, &err) < 0;
            failed |=
                run_for_each(control, SANDBOXES_SNAPSHOT_DUE, snapshots_take_periodic, &err) < 0;
            failed |= run_for_each(control, SANDBOXES_OUTLIVED, end_life, &err) < 0;
            failed |= eviction_wake_all(control, &err) < 0;
            failed |= control->node_connector && copies_start(control, &err) < 0;
        }
        if (leads && deadline_left(look_at) == 0) {
            failed |= look_around(control, &err) < 0;
            look_at = deadline_after(SLOW_TICK_MS);
        }
        if (leads && deadline_left(collect_at) == 0) {
            auto_json json_t *result = NULL;
            failed |= control_collect(control, &result, &err) < 0;
            collect_at = deadline_after(COLLECT_INTERVAL_MS);
        }
        if (failed && deadline_left(quiet_until) == 0) {
            log_warning("upkeep: %s", err.text);
            quiet_until = deadline_after(COMPLAINT_INTERVAL_MS);
        }
    }
    return NULL;
}
