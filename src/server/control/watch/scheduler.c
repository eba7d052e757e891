#include "server/control/watch/scheduler.h"

#include <poll.h>

#include "lib/base/log.h"
#include "server/control/cluster/copies.h"
#include "server/control/cluster/liveness.h"
#include "server/control/nodes/node_client.h"
#include "server/control/operations/admission.h"
#include "server/control/operations/drain.h"
#include "server/control/operations/eviction.h"
#include "server/control/operations/idle_actions.h"
#include "server/control/operations/runner.h"
#include "server/control/operations/snapshot_work.h"
#include "server/control/operations/volume_work.h"
#include "server/control/records/lookup.h"
#include "server/control/resources/server_info.h"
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
    auto_arena struct arena arena = {0};
    struct sandbox_revision_list due = {0};
    struct error failure;
    int result = store_survey(control->store, set, &arena, &due, err);

    FOR_EACH (sandbox, due) {
        if (!control->closing && task(control, sandbox->id.text, &failure) < 0 &&
            failure.code != ENOENT) {
            *err = failure;
            result = error_wrap(err, "sandbox %s", sandbox->id.text);
        }
    }
    return result;
}

static int end_life(struct control *control, const char *sandbox, struct error *err)
{
    struct caller owner;
    struct admission admission = {control, &owner, .sandbox = sandbox, .kind = OPERATION_DELETE,
                                  .arguments = arguments_with_cause("lifetime")};

    if (find_owner(control->store, sandbox, &owner, err) < 0)
        return error_pass(err);
    return admit_action(&admission, 0, NULL, err);
}

static int clean_up(struct control *control, struct error *err)
{
    if (!control->needs_cleanup)
        return 0;
    control->needs_cleanup = false;
    if (volume_work_do_all(control, err) >= 0 && snapshot_work_retire(control, err) >= 0)
        return 0;
    control->needs_cleanup = true;
    return error_pass(err);
}

/* A lone host's node is asked how much room it has. A cluster's nodes say that with each lease, and
 * there this takes up the operations whose replica has gone, and moves sandboxes off draining
 * nodes.
 */
static int slow_tick(struct control *control, struct error *err)
{
    if (!control->cluster)
        return node_client_refresh(control, "", err);
    if (runner_resume_all(control, SANDBOXES_WITH_WORK, err) < 0 ||
        volume_work_do_all(control, err) < 0)
        return error_pass(err);
    return drain_nodes(control, err);
}

struct timers {
    int64_t slow_tick_at, collect_at;
    int64_t evicted_woken_at;
};

/* False if a task has failed; the others have run all the same. */
static bool run_due_tasks(struct control *control, struct timers *timers, struct error *err)
{
    bool failed = run_for_each(control, SANDBOXES_IDLE_DUE, idle_check_sandbox, err) < 0;

    failed |= run_for_each(control, SANDBOXES_SNAPSHOT_DUE, snapshot_work_take_periodic, err) < 0;
    failed |= run_for_each(control, SANDBOXES_OUTLIVED, end_life, err) < 0;
    failed |= eviction_wake_all(control, &timers->evicted_woken_at, err) < 0;
    failed |= control->cluster && copies_start(control, err) < 0;
    if (deadline_left(timers->slow_tick_at) == 0) {
        failed |= slow_tick(control, err) < 0;
        timers->slow_tick_at = deadline_after(SLOW_TICK_MS);
    }
    if (deadline_left(timers->collect_at) == 0) {
        failed |= control_collect(control, &(int64_t){0}, err) < 0;
        timers->collect_at = deadline_after(COLLECT_INTERVAL_MS);
    }
    return !failed;
}

void *scheduler_run(void *argument)
{
    struct control *control = argument;
    struct cluster *cluster = control->cluster;
    struct timers timers = {.collect_at = deadline_after(COLLECT_INTERVAL_MS)};
    int64_t quiet_until = 0;

    while (io_wait(control->closing_fd, POLLIN, deadline_after(TICK_MS)) == -ETIMEDOUT) {
        struct error err;

        if (control_ready(control, &err) < 0 ||
            (cluster && liveness_check_database(cluster, control->store, &err) < 0))
            continue;

        bool failed = clean_up(control, &err) < 0;
        if (!cluster || liveness_is_leader(cluster))
            failed |= !run_due_tasks(control, &timers, &err);
        if (failed && deadline_left(quiet_until) == 0) {
            log_warning("upkeep: %s", err.text);
            quiet_until = deadline_after(COMPLAINT_INTERVAL_MS);
        }
    }
    return NULL;
}
