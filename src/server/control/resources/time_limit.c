/* A lease is a time at which a sandbox ends or is put away, whatever it is doing. */
#include "server/control/internal.h"
#include "server/control/resources/idle.h"

/* A sandbox that wakes after the end of its lease gets at least this. */
#define SHORTEST_RENEWAL_MS (300 * 1000)

static json_t *lease_of(int64_t length_ms, const char *action)
{
    return json_pack("{sI sI ss}", "ends_at_ms", (json_int_t)(clock_wall_ms() + length_ms),
                     "length_ms", (json_int_t)length_ms, "action", action);
}

json_t *idle_from_lease(int64_t length_ms, enum operation_kind action, bool wakes_on_access)
{
    return json_pack("{s[] sb so}", "stages", "wakes_on_access", wakes_on_access, "lease",
                     lease_of(length_ms, operation_kind_name(action)));
}

void lease_restart(json_t *idle)
{
    json_t *lease = json_object_get(idle, "lease");

    (void)json_object_set_new(
        lease, "ends_at_ms",
        json_integer(clock_wall_ms() + json_get_integer(lease, "length_ms", 0)));
}

static int write_lease(struct store *store, const struct sandbox_record *sandbox, int64_t length_ms,
                       struct error *err)
{
    const char *action = json_get_text(json_object_get(sandbox->idle, "lease"), "action", "delete");
    auto_json json_t *changes = json_pack("{sO}", "idle", sandbox->idle);

    json_object_set_new(sandbox->idle, "lease", lease_of(length_ms, action));
    if (store_change_sandbox(store, sandbox->id.text, changes, err) < 0)
        return error_pass(err);
    return store_put_activity(store, sandbox->id.text, sandbox->active_at_ms, clock_wall_ms(), err);
}

int time_limit_renew_if_over(struct store *store, const struct caller *caller, const char *id,
                             struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};

    if (find_sandbox(store, caller, id, &sandbox, err) < 0)
        return error_pass(err);

    const json_t *lease = json_object_get(sandbox.idle, "lease");
    int64_t length_ms = json_get_integer(lease, "length_ms", 0);
    if (!lease || json_get_integer(lease, "ends_at_ms", 0) > clock_wall_ms())
        return 0;
    return write_lease(store, &sandbox,
                       length_ms > SHORTEST_RENEWAL_MS ? length_ms : SHORTEST_RENEWAL_MS, err);
}

struct lease_change {
    const struct caller *caller;
    const char *sandbox;
    int64_t length_ms;
    bool only_extends;
};

static int change_lease(struct store *store, void *context, struct error *err)
{
    const struct lease_change *change = context;
    auto_sandbox_record struct sandbox_record sandbox = {0};

    if (find_sandbox(store, change->caller, change->sandbox, &sandbox, err) < 0)
        return error_pass(err);

    int64_t end = json_get_integer(json_object_get(sandbox.idle, "lease"), "ends_at_ms", INT64_MAX);
    if (change->only_extends && end >= clock_wall_ms() + change->length_ms)
        return 0;
    return write_lease(store, &sandbox, change->length_ms, err);
}

int control_set_lease(struct control *control, const struct caller *caller, const char *sandbox,
                      int64_t length_ms, bool only_extends, struct error *err)
{
    return commit_durably(control, change_lease,
                          &(struct lease_change){caller, sandbox, length_ms, only_extends}, err);
}
