/* Idle policies. The store has the last known activity, and the keeper is asked for newer only when
 * that says an action is due. */
#include "protocol/reasons.h"
#include "server/control/nodes/node_links.h"
#include "server/control/operations/admission.h"
#include "server/control/records/sandbox_status.h"

#define STATS_TIMEOUT_MS 2000
#define BUSY_RETRY_MS 1000
#define FAILURE_RETRY_MS 60000
/* The guest's own activity shows only in samples, so its stages need several. */
#define SAMPLES_FOR_EACH_STAGE 4
#define LONGEST_SAMPLE_MS 10000

struct stage {
    enum activity source;
    int64_t after_ms;
    enum operation_kind action;
};

static const char *const sources[ACTIVITY_COUNT] = {
    [ACTIVITY_ACCESS] = "access", [ACTIVITY_COMMAND] = "command", [ACTIVITY_GUEST] = "guest"};

/* How far from running a state is. An action applies only if it leads further. */
static int depth_of(enum sandbox_state state)
{
    static const enum sandbox_state order[] = {SANDBOX_RUNNING, SANDBOX_PAUSED, SANDBOX_SUSPENDED,
                                               SANDBOX_STOPPED, SANDBOX_DELETED};

    for (size_t i = 0; i < COUNT_OF(order); i++) {
        if (order[i] == (state == SANDBOX_FAILED ? SANDBOX_STOPPED : state))
            return (int)i;
    }
    return 0;
}

static bool stage_at(const json_t *idle, size_t index, struct stage *ret)
{
    const json_t *stage = json_array_get(json_object_get(idle, "stages"), index);

    *ret = (struct stage){.after_ms = json_get_integer(stage, "after_ms", 0)};
    while (ret->source < ACTIVITY_COUNT &&
           !text_equal(sources[ret->source], json_get_text(stage, "source", NULL)))
        ret->source++;
    return ret->source < ACTIVITY_COUNT &&
           operation_kind_parse(json_get_text(stage, "action", NULL), &ret->action);
}

json_t *idle_from_timeout(int64_t timeout_ms, bool deletes)
{
    json_int_t after_ms = timeout_ms ? timeout_ms : IDLE_DEFAULT_MS;

    return json_pack("{s:[{s:s, s:I, s:s}], s:b, s:I}", "stages", "source", "access", "after_ms",
                     after_ms, "action", deletes ? "delete" : "suspend", "wakes_on_access",
                     timeout_ms != 0, "timeout_ms", after_ms);
}

bool idle_deletes(const json_t *idle)
{
    struct stage stage;

    return json_object_get(idle, "timeout_ms") && stage_at(idle, 0, &stage) &&
           stage.action == OPERATION_DELETE;
}

/* 0 if no lease runs. */
static int64_t lease_end(const struct sandbox_record *sandbox)
{
    bool runs =
        depth_of(sandbox->state) <= depth_of(SANDBOX_PAUSED) || sandbox->state == SANDBOX_FAILED;

    return runs ? json_get_integer(json_object_get(sandbox->idle, "lease"), "ends_at_ms", 0) : 0;
}

int64_t idle_expiry(const struct sandbox_record *sandbox)
{
    struct stage stage;

    if (lease_end(sandbox))
        return lease_end(sandbox);
    if (!json_object_get(sandbox->idle, "timeout_ms") || !stage_at(sandbox->idle, 0, &stage) ||
        depth_of(operation_goal(stage.action)) <= depth_of(sandbox->state))
        return 0;
    return sandbox->active_at_ms[ACTIVITY_ACCESS] + stage.after_ms;
}

int idle_validate(const json_t *idle, struct error *err)
{
    const char *field = json_object_get(idle, "timeout_ms") ? "idle_timeout" : "auto_lifecycle";
    int64_t last_ms[ACTIVITY_COUNT] = {0};
    struct stage stage;

    for (size_t i = 0; stage_at(idle, i, &stage); i++) {
        if (stage.after_ms < IDLE_MIN_MS || stage.after_ms > IDLE_MAX_MS)
            return error_refuse(err, EINVAL, REASON_BAD_VALUE, "%s must be from 1s to 3650d",
                                field);
        if (stage.after_ms <= last_ms[stage.source])
            return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                                "%s must have rising times among the stages of one source", field);
        last_ms[stage.source] = stage.after_ms;
    }
    return 0;
}

struct verdict {
    bool acts;
    enum operation_kind action;
    bool wants_sample;
    int64_t next_look_ms; /* or 0 */
};

static struct verdict judge(const struct sandbox_record *sandbox, int64_t now)
{
    int depth = depth_of(sandbox->state);
    struct verdict verdict = {0};
    const char *at_end = json_get_text(json_object_get(sandbox->idle, "lease"), "action", NULL);
    struct stage stage;

    if (lease_end(sandbox) && operation_kind_parse(at_end, &verdict.action) &&
        depth_of(operation_goal(verdict.action)) > depth) {
        verdict.next_look_ms = lease_end(sandbox);
        verdict.acts = verdict.next_look_ms <= now;
        depth = verdict.acts ? depth_of(operation_goal(verdict.action)) : depth;
    }
    for (size_t i = 0; stage_at(sandbox->idle, i, &stage); i++) {
        int64_t due = sandbox->active_at_ms[stage.source] + stage.after_ms;

        if (depth_of(operation_goal(stage.action)) <= depth)
            continue;
        if (due <= now) {
            depth = depth_of(operation_goal(stage.action));
            verdict.acts = true;
            verdict.action = stage.action;
        }
        if (stage.source == ACTIVITY_GUEST && sandbox->state == SANDBOX_RUNNING) {
            int64_t sample =
                now + (int64_t)min_size(stage.after_ms / SAMPLES_FOR_EACH_STAGE, LONGEST_SAMPLE_MS);
            due = sample < due ? sample : due;
            verdict.wants_sample = true;
        }
        if (!verdict.next_look_ms || due < verdict.next_look_ms)
            verdict.next_look_ms = due;
    }
    return verdict;
}

static int learn_activity(struct control *control, struct sandbox_record *sandbox,
                          struct error *err)
{
    auto_json json_t *request = json_pack("{s:s}", "sandbox", sandbox->id.text);
    auto_json json_t *stats = NULL;
    auto_fd int fd =
        node_client_stream(control, "sandbox.stats", request, STATS_TIMEOUT_MS, &stats, err);
    /* In a paused guest nothing goes on, whatever is open. */
    int64_t now = sandbox->state == SANDBOX_RUNNING ? clock_wall_ms() : 0;

    if (fd < 0)
        return error_pass(err);
    const int64_t found[ACTIVITY_COUNT] = {
        json_get_integer(stats, "open_calls", 0) && now
            ? now
            : json_get_integer(stats, "last_call_ms", 0),
        json_get_integer(stats, "running_commands", 0) && now
            ? now
            : json_get_integer(stats, "last_command_activity_ms", 0),
        now ? json_get_integer(stats, "last_guest_activity_ms", 0) : 0};
    for (size_t i = 0; i < ACTIVITY_COUNT; i++) {
        if (sandbox->active_at_ms[i] < found[i])
            sandbox->active_at_ms[i] = found[i];
    }
    return 0;
}

/* Something may have happened while the keeper was asked. */
static int confirm_idle(struct store *store, struct admission *admission, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct backlog backlog;

    if (liveness_check_database(admission->control, store, err) < 0 ||
        find_sandbox(store, admission->caller, admission->sandbox, &sandbox, err) < 0 ||
        store_get_backlog(store, admission->sandbox, &backlog, err) < 0)
        return error_pass(err);
    struct verdict verdict = judge(&sandbox, clock_wall_ms());
    if (backlog.count || !verdict.acts || verdict.action != admission->kind)
        return error_say(err, ECANCELED, "it is in use again");
    return 0;
}

/* An action that has just failed, as a suspend does on a full disk, is not tried again at once. */
static int has_just_failed(struct store *store, const char *sandbox, struct error *err)
{
    auto_json json_t *events = NULL;

    if (store_list_sandbox_events(store, sandbox, clock_wall_ms() - FAILURE_RETRY_MS, &events,
                                  err) < 0)
        return error_pass(err);
    const json_t *last = json_array_get(events, json_array_size(events) - 1);
    return text_equal(json_get_text(last, "type", NULL), "failed") &&
           !text_equal(json_get_text(last, "kind", NULL), "snapshot");
}

struct look {
    struct sandbox_record sandbox;
    struct caller owner;
    bool is_busy;
    struct verdict verdict;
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
    look->verdict = judge(&fresh, now);
    if (look->is_busy || look->verdict.acts)
        return 0;
    return store_put_activity(store, id, fresh.active_at_ms, look->verdict.next_look_ms, err);
}

static int review(struct control *control, const char *id, struct look *look, struct error *err)
{
    struct sandbox_record *sandbox = &look->sandbox;
    auto_json json_t *arguments = json_pack("{s:s}", "cause", "idle");
    struct backlog backlog;

    if (find_owner(control->store, id, &look->owner, err) < 0 ||
        find_sandbox(control->store, &look->owner, id, sandbox, err) < 0 ||
        store_get_backlog(control->store, id, &backlog, err) < 0)
        return error_pass(err);

    struct verdict first = judge(sandbox, clock_wall_ms());
    bool is_live = sandbox->state == SANDBOX_RUNNING || sandbox->state == SANDBOX_PAUSED;
    /* What it was doing when it was put away is unknown until it is back. */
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
    struct admission admission = {control,   &look->owner, .sandbox = id, look->verdict.action,
                                  arguments, confirm_idle};
    return admit_action(&admission, 0, NULL, err) < 0 && err->code != ECANCELED ? error_pass(err)
                                                                                : 0;
}

int idle_check_sandbox(struct control *control, const char *sandbox, struct error *err)
{
    struct look look = {0};
    int result = review(control, sandbox, &look, err);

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
    struct admission admission = {control,        caller, .sandbox = id,
                                  OPERATION_WAKE, NULL,   confirm_asleep};
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct error err;

    if (find_sandbox(control->store, caller, id, &sandbox, &err) < 0 ||
        !(json_get_flag(sandbox.idle, "wakes_on_access", false) ||
          (for_command && json_get_flag(sandbox.idle, "wakes_on_command", false))))
        return false;
    return admit_action(&admission, 0, NULL, &err) >= 0 || err.code == EALREADY;
}

static int write_timeout(struct store *store, void *context, struct error *err)
{
    struct admission *admission = context;
    auto_sandbox_record struct sandbox_record sandbox = {0};
    int64_t now = clock_wall_ms();
    struct uuid first;
    int repeat = receipt_recall(store, &admission->receipt, &first, err);

    if (repeat != 0)
        return repeat;
    if (find_sandbox(store, admission->caller, admission->sandbox, &sandbox, err) < 0)
        return error_pass(err);

    auto_json json_t *changes =
        json_pack("{s:o}", "idle",
                  idle_from_timeout(*(int64_t *)admission->context, idle_deletes(sandbox.idle)));
    if (idle_validate(json_object_get(changes, "idle"), err) < 0 ||
        store_change_sandbox(store, sandbox.id.text, changes, err) < 0 ||
        store_put_activity(store, sandbox.id.text, (int64_t[ACTIVITY_COUNT]){now}, now, err) < 0)
        return error_pass(err);
    return receipt_keep(store, &admission->receipt, &sandbox.id, err);
}

int control_set_timeout(struct control *control, const struct caller *caller, const char *sandbox,
                        int64_t timeout_ms, const struct idempotency *idempotency,
                        struct sandbox_record *ret, struct error *err)
{
    struct admission admission = {control, caller, receipt_for(caller, idempotency),
                                  .sandbox = sandbox, .context = &timeout_ms};

    if (admission_commit(&admission, 0, write_timeout, err) < 0)
        return error_pass(err);
    store_sync(control->store);
    return find_sandbox(control->store, caller, sandbox, ret, err);
}
