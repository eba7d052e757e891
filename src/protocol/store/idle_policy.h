/* What happens to a sandbox that nobody uses, and to one whose time is up. This is the column
 * sandboxes.idle. */
#pragma once

#include "protocol/codec/codec.h"
#include "protocol/store/states.h"

#define IDLE_DEFAULT_MS ((int64_t)6 * 3600 * 1000)

/* The action (pause, suspend, stop or delete) is due after so long without that activity. */
struct idle_stage {
    enum activity source;
    int64_t after_ms;
    enum operation_kind action;
};

/* E2B's timeout. The action is due at the end, however busy the sandbox is, if it has a VM. */
struct time_limit {
    int64_t ends_at_ms; /* 0 if there is no limit */
    int64_t length_ms;
    enum operation_kind action;
};

struct idle_policy {
    struct {
        LIST_MEMBERS(struct idle_stage);
    } stages;
    struct optional_flag wakes_on_access;
    bool wakes_on_command;
    struct time_limit time_limit;
    /* The policy as the client gave it, for the API to show. At most one of the two is set. */
    int64_t timeout_ms;
    struct opaque auto_lifecycle;
};

MESSAGE(idle_stage);
MESSAGE(time_limit);
MESSAGE(idle_policy);

/* False for the zero struct, which in a request stands for the default, or for no change. */
static inline bool idle_policy_is_set(const struct idle_policy *idle)
{
    return idle->stages.items || idle->auto_lifecycle.json || idle->time_limit.ends_at_ms;
}

/* One stage, on access. A timeout of 0 gives the default policy, under which only an explicit wake
 * wakes the sandbox. Under any other timeout, an access wakes it too. */
struct idle_policy idle_policy_of_timeout(struct arena *arena, int64_t timeout_ms, bool deletes);
/* Only a time limit, which starts now. */
struct idle_policy idle_policy_of_time_limit(int64_t length_ms, enum operation_kind action,
                                             bool wakes_on_access);

/* Whether the policy is a timeout that deletes the sandbox. */
bool idle_policy_deletes(const struct idle_policy *idle);
/* False if the client's auto_lifecycle says that forks do not get it. */
bool idle_policy_is_inheritable(const struct idle_policy *idle);
