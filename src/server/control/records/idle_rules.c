#include "server/control/records/idle_rules.h"

#include "protocol/api/limits.h"
#include "protocol/reasons.h"
#include "server/control/records/sandbox_status.h"

#define IDLE_MIN_MS 1000
/* The guest's own activity shows only in samples, so its stages need several. */
#define SAMPLES_FOR_EACH_STAGE 4
#define LONGEST_SAMPLE_MS 10000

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

/* 0 if the sandbox has no time limit, or is in a state in which that does not run. */
static int64_t time_limit_end(const struct sandbox_record *sandbox)
{
    bool runs =
        depth_of(sandbox->state) <= depth_of(SANDBOX_PAUSED) || sandbox->state == SANDBOX_FAILED;

    return runs ? sandbox->settings.idle.time_limit.ends_at_ms : 0;
}

int64_t idle_expiry(const struct sandbox_record *sandbox)
{
    const struct idle_policy *idle = &sandbox->settings.idle;

    if (time_limit_end(sandbox))
        return time_limit_end(sandbox);
    if (!idle->timeout_ms || !idle->stages.count ||
        depth_of(operation_goal(idle->stages.items[0].action)) <= depth_of(sandbox->state))
        return 0;
    return sandbox->active_at_ms[ACTIVITY_ACCESS] + idle->stages.items[0].after_ms;
}

int idle_validate(const struct idle_policy *idle, struct error *err)
{
    const char *field = idle->timeout_ms ? "idle_timeout" : "auto_lifecycle";
    int64_t last_ms[ACTIVITY_COUNT] = {0};

    FOR_EACH (stage, idle->stages) {
        if (stage->after_ms < IDLE_MIN_MS || stage->after_ms > IDLE_MAX_MS)
            return error_refuse(err, EINVAL, REASON_BAD_VALUE, "%s must be from 1s to 3650d",
                                field);
        if (stage->after_ms <= last_ms[stage->source])
            return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                                "%s must have rising times among the stages of one source", field);
        last_ms[stage->source] = stage->after_ms;
    }
    return 0;
}

struct idle_verdict idle_judge(const struct sandbox_record *sandbox, int64_t now)
{
    const struct idle_policy *idle = &sandbox->settings.idle;
    int depth = depth_of(sandbox->state);
    struct idle_verdict verdict = {.action = idle->time_limit.action};

    if (time_limit_end(sandbox) && depth_of(operation_goal(verdict.action)) > depth) {
        verdict.next_look_ms = time_limit_end(sandbox);
        verdict.acts = verdict.next_look_ms <= now;
        depth = verdict.acts ? depth_of(operation_goal(verdict.action)) : depth;
    }
    FOR_EACH (stage, idle->stages) {
        int64_t due = sandbox->active_at_ms[stage->source] + stage->after_ms;

        if (depth_of(operation_goal(stage->action)) <= depth)
            continue;
        if (due <= now) {
            depth = depth_of(operation_goal(stage->action));
            verdict.acts = true;
            verdict.action = stage->action;
        }
        if (stage->source == ACTIVITY_GUEST && sandbox->state == SANDBOX_RUNNING) {
            int64_t sample = now + (int64_t)min_size(stage->after_ms / SAMPLES_FOR_EACH_STAGE,
                                                     LONGEST_SAMPLE_MS);
            due = sample < due ? sample : due;
            verdict.wants_sample = true;
        }
        if (!verdict.next_look_ms || due < verdict.next_look_ms)
            verdict.next_look_ms = due;
    }
    return verdict;
}
