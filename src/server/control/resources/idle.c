#include "server/control/resources/idle.h"

#include "server/control/operations/admission.h"
#include "server/control/records/lookup.h"
#include "server/control/records/time_limit.h"
#include "server/store/settings.h"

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

    const int64_t *timeout_ms = admission->context;
    struct sandbox_changes changes = {
        .settings.idle = idle_policy_of_timeout(&sandbox.arena, *timeout_ms,
                                                idle_policy_deletes(&sandbox.settings.idle))};
    if (idle_validate(&changes.settings.idle, err) < 0 ||
        store_change_sandbox(store, sandbox.id.text, &changes, err) < 0 ||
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

struct limit_change {
    const struct caller *caller;
    const char *sandbox;
    int64_t length_ms;
    bool only_extends;
};

static int write_time_limit(struct store *store, void *context, struct error *err)
{
    const struct limit_change *change = context;
    auto_sandbox_record struct sandbox_record sandbox = {0};

    if (find_sandbox(store, change->caller, change->sandbox, &sandbox, err) < 0)
        return error_pass(err);

    int64_t end = sandbox.settings.idle.time_limit.ends_at_ms;
    if (change->only_extends && (!end || end >= clock_wall_ms() + change->length_ms))
        return 0;
    return time_limit_start(store, &sandbox, change->length_ms, err);
}

int control_set_time_limit(struct control *control, const struct caller *caller,
                           const char *sandbox, int64_t length_ms, bool only_extends,
                           struct error *err)
{
    return commit_durably(control, write_time_limit,
                          &(struct limit_change){caller, sandbox, length_ms, only_extends}, err);
}
