#include "server/control/operations/idle_actions.h"

#include "protocol/keeper/stats.h"
#include "server/control/cluster/liveness.h"
#include "server/control/operations/admission.h"
#include "server/control/operations/eviction.h"
#include "server/control/operations/routing.h"
#include "server/control/records/idle_rules.h"
#include "server/control/records/lookup.h"
#include "server/control/records/sandbox_status.h"
#include "server/store/settings.h"

#define STATS_TIMEOUT_MS 2000
#define BUSY_RETRY_MS 1000
#define FAILURE_RETRY_MS 60000

static int learn_activity(struct control *control, struct sandbox_record *sandbox,
                          struct error *err)
{
    struct sandbox_stats stats = {0};

    if (call_about_sandbox(control, sandbox->id.text, rpc_sandbox_stats(NULL, NULL, &stats),
                           STATS_TIMEOUT_MS, err) < 0)
        return error_pass(err);

    /* In a paused guest nothing goes on, whatever is open. */
    bool runs = sandbox->state == SANDBOX_RUNNING;
    int64_t now = clock_wall_ms();
    const int64_t found[ACTIVITY_COUNT] = {
        [ACTIVITY_ACCESS] = runs && stats.open_calls ? now : stats.last_call_ms,
        [ACTIVITY_COMMAND] = runs && stats.running_commands ? now : stats.last_command_activity_ms,
        [ACTIVITY_GUEST] = runs ? stats.last_guest_activity_ms : 0};
    for (size_t i = 0; i < ACTIVITY_COUNT; i++) {
        if (sandbox->active_at_ms[i] < found[i])
            sandbox->active_at_ms[i] = found[i];
    }
    return 0;
}

/* The sandbox may have been used, or its policy changed, while its keeper was asked. */
static int confirm_idle(struct store *store, struct admission *admission, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    const struct cluster *cluster = admission->control->cluster;
    struct backlog backlog;

    if ((cluster && liveness_check_database(cluster, store, err) < 0) ||
        find_sandbox(store, admission->caller, admission->sandbox, &sandbox, err) < 0 ||
        store_get_backlog(store, admission->sandbox, &backlog, err) < 0)
        return error_pass(err);
    struct idle_verdict verdict = idle_judge(&sandbox, clock_wall_ms());
    if (backlog.count || !verdict.acts || verdict.action != admission->kind)
        return error_say(err, ECANCELED, "it is in use again");
    return 0;
}

/* An action that has just failed, as a suspend does on a full disk, is not tried again at once. */
static int has_just_failed(struct store *store, const char *sandbox, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct operation_event_list events = {0};

    if (store_list_sandbox_events(store, sandbox, clock_wall_ms() - FAILURE_RETRY_MS, &arena,
                                  &events, err) < 0)
        return error_pass(err);
    if (!events.count)
        return 0;

    const struct operation_event *last = &events.items[events.count - 1];
    return text_equal(last->type, "failed") && last->kind != OPERATION_SNAPSHOT;
}

struct look {
    struct sandbox_record sandbox;
    struct caller owner;
    bool is_busy;
    struct idle_verdict verdict;
};

/* Judges the row as it is now, so that no change since the first reading loses its due time. */
static int write_look(struct store *store, void *context, struct error *err)
{
    struct look *look = context;
    const char *id = look->sandbox.id.text;
    auto_sandbox_record struct sandbox_record fresh = {0};
    int64_t now = clock_wall_ms();

    if (store_put_activity(store, id, look->sandbox.active_at_ms, now + BUSY_RETRY_MS, err) < 0 ||
        find_sandbox(store, &look->owner, id, &fresh, err) < 0)
        return error_pass(err);
    look->verdict = idle_judge(&fresh, now);
    if (look->is_busy || look->verdict.acts)
        return 0;
    return store_put_activity(store, id, fresh.active_at_ms, look->verdict.next_look_ms, err);
}

static int look_and_act(struct control *control, const char *id, struct look *look,
                        struct error *err)
{
    struct sandbox_record *sandbox = &look->sandbox;
    struct backlog backlog;

    if (find_owner(control->store, id, &look->owner, err) < 0 ||
        find_sandbox(control->store, &look->owner, id, sandbox, err) < 0 ||
        store_get_backlog(control->store, id, &backlog, err) < 0)
        return error_pass(err);

    struct idle_verdict first = idle_judge(sandbox, clock_wall_ms());
    bool is_live = state_is_live(sandbox->state);
    /* What an evicted sandbox was doing is unknown until it is back, so it counts as busy. */
    look->is_busy = backlog.count || eviction_is_pending(control, id) ||
                    (is_live && (first.acts || first.wants_sample) &&
                     learn_activity(control, sandbox, err) < 0);
    if (store_transact(control->store, 0, write_look, look, err) < 0)
        return error_pass(err);
    if (look->is_busy || !first.acts || !look->verdict.acts)
        return 0;

    int failed = has_just_failed(control->store, id, err);
    if (failed != 0)
        return failed < 0 ? failed : 0;
    struct admission admission = {control,
                                  &look->owner,
                                  .sandbox = id,
                                  .kind = look->verdict.action,
                                  .arguments = arguments_with_cause("idle"),
                                  .prepare = confirm_idle};
    return admit_action(&admission, 0, NULL, err) < 0 && err->code != ECANCELED ? error_pass(err)
                                                                                : 0;
}

int idle_check_sandbox(struct control *control, const char *id, struct error *err)
{
    struct look look = {0};
    int result = look_and_act(control, id, &look, err);

    sandbox_record_free(&look.sandbox);
    return result;
}

static int confirm_asleep(struct store *store, struct admission *admission, struct error *err)
{
    struct sandbox_status status;
    struct backlog backlog;

    if (find_sandbox_status(store, admission->caller, admission->sandbox, &status, err) < 0 ||
        store_get_backlog(store, admission->sandbox, &backlog, err) < 0)
        return error_pass(err);
    enum sandbox_state coming = backlog.moves ? operation_goal(backlog.last_kind) : status.observed;
    if (coming == SANDBOX_RUNNING)
        return error_say(err, EALREADY, "it is on its way up");
    if (coming != SANDBOX_PAUSED && coming != SANDBOX_SUSPENDED)
        return error_say(err, EBUSY, "it has no memory to wake");
    return 0;
}

bool idle_wake(struct control *control, const struct caller *caller, const char *id,
               bool for_command)
{
    struct admission admission = {control, caller, .sandbox = id, .kind = OPERATION_WAKE,
                                  .prepare = confirm_asleep};
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct error err;

    if (find_sandbox(control->store, caller, id, &sandbox, &err) < 0 ||
        !(flag_or(sandbox.settings.idle.wakes_on_access, false) ||
          (for_command && sandbox.settings.idle.wakes_on_command)))
        return false;
    return admit_action(&admission, 0, NULL, &err) >= 0 || err.code == EALREADY;
}
