#include "server/control/records/time_limit.h"

#include "server/control/records/lookup.h"
#include "server/store/settings.h"

/* A sandbox that wakes after the end of its time limit gets at least this. */
#define SHORTEST_RENEWAL_MS ((int64_t)300 * 1000)

int time_limit_start(struct store *store, const struct sandbox_record *sandbox, int64_t length_ms,
                     struct error *err)
{
    struct sandbox_changes changes = {.settings.idle = sandbox->settings.idle};
    struct time_limit *limit = &changes.settings.idle.time_limit;
    int64_t now = clock_wall_ms();

    *limit = (struct time_limit){now + length_ms, length_ms,
                                 limit->ends_at_ms ? limit->action : OPERATION_DELETE};
    if (store_change_sandbox(store, sandbox->id.text, &changes, err) < 0)
        return error_pass(err);
    return store_put_activity(store, sandbox->id.text, sandbox->active_at_ms, now, err);
}

int time_limit_renew_if_over(struct store *store, const struct caller *caller, const char *id,
                             struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    const struct time_limit *limit = &sandbox.settings.idle.time_limit;

    if (find_sandbox(store, caller, id, &sandbox, err) < 0)
        return error_pass(err);
    if (!limit->ends_at_ms || limit->ends_at_ms > clock_wall_ms())
        return 0;
    return time_limit_start(
        store, &sandbox,
        limit->length_ms > SHORTEST_RENEWAL_MS ? limit->length_ms : SHORTEST_RENEWAL_MS, err);
}
