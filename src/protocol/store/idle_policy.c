#include "protocol/store/idle_policy.h"

#include "lib/base/clock.h"
#include "protocol/codec/schema.h"

static const char *const sources[] = {"access", "command", "guest", NULL};
/* In the order of enum operation_kind. The kinds with no name here are not actions of a policy. */
static const char *const actions[] = {"",     "pause", "", "suspend", "",
                                      "stop", "",      "", "delete",  NULL};

SCHEMA(idle_stage, FIELDS(ENUM(source, sources, REQUIRED), FIELD(after_ms, REQUIRED),
                          ENUM(action, actions, REQUIRED)));

SCHEMA(time_limit, FIELDS(FIELD(ends_at_ms, REQUIRED), FIELD(length_ms, REQUIRED),
                          ENUM(action, actions, REQUIRED)));

SCHEMA(idle_policy, FIELDS(LIST(stages, idle_stage), FIELD(auto_lifecycle, OPTIONAL),
                           FIELD(wakes_on_access, OPTIONAL), FIELD(wakes_on_command, OPTIONAL),
                           FIELD(timeout_ms, OPTIONAL),
                           OBJECT(time_limit, time_limit, OPTIONAL, .key = "lease")));

struct idle_policy idle_policy_of_timeout(struct arena *arena, int64_t timeout_ms, bool deletes)
{
    struct idle_policy idle = {.wakes_on_access = some_flag(timeout_ms != 0),
                               .timeout_ms = timeout_ms ? timeout_ms : IDLE_DEFAULT_MS};

    LIST_ADD(arena, &idle.stages,
             {ACTIVITY_ACCESS, idle.timeout_ms, deletes ? OPERATION_DELETE : OPERATION_SUSPEND});
    return idle;
}

struct idle_policy idle_policy_of_time_limit(int64_t length_ms, enum operation_kind action,
                                             bool wakes_on_access)
{
    return (struct idle_policy){.wakes_on_access = some_flag(wakes_on_access),
                                .time_limit = {clock_wall_ms() + length_ms, length_ms, action}};
}

bool idle_policy_deletes(const struct idle_policy *idle)
{
    return idle->timeout_ms && idle->stages.count &&
           idle->stages.items[0].action == OPERATION_DELETE;
}

/* The one member of a client's auto_lifecycle that has no counterpart in struct idle_policy. */
struct lifecycle_inheritance {
    struct optional_flag inheritable;
};

MESSAGE(lifecycle_inheritance);
SCHEMA(lifecycle_inheritance, FIELDS(FIELD(inheritable, LENIENT)));

bool idle_policy_is_inheritable(const struct idle_policy *idle)
{
    struct lifecycle_inheritance found = {0};
    struct error ignored;

    if (idle->auto_lifecycle.json)
        (void)lifecycle_inheritance_decode(bytes_of_text(idle->auto_lifecycle.json), NULL, &found,
                                           &ignored);
    return flag_or(found.inheritable, true);
}
