#include "server/control/operations/capacity_queue.h"

#include "server/control/cluster/placement.h"
#include "server/control/records/sandbox_status.h"
#include "server/store/operations.h"

void capacity_queue_allow_wait(struct operation_arguments *arguments, int64_t wait_ms)
{
    arguments->wait_until_ms = wait_ms ? clock_wall_ms() + wait_ms : 0;
}

bool capacity_queue_may_wait(const struct control *control,
                             const struct operation_arguments *arguments)
{
    return !control->shutting_down && arguments->wait_until_ms > clock_wall_ms();
}

bool capacity_queue_first_sandbox(struct control *control, struct uuid *ret)
{
    struct uuid operation;
    struct error ignored;

    return store_get_first_waiting(control->store, &operation, ret, &ignored) > 0;
}

bool capacity_queue_is_first(struct control *control, const struct operation_record *operation)
{
    struct uuid first, sandbox;
    struct error ignored;

    return store_get_first_waiting(control->store, &first, &sandbox, &ignored) <= 0 ||
           strcmp(operation->id.text, first.text) <= 0;
}

static int write_waiting(struct store *store, void *context, struct error *err)
{
    const struct operation_record *operation = context;
    struct sandbox_status status;

    if (store_put_waiting(store, operation->id.text, true, err) < 0 ||
        store_get_sandbox_status(store, operation->sandbox.text, &status, err) < 0)
        return error_pass(err);
    if (operation->kind != OPERATION_CREATE)
        return 0;
    sandbox_status_explain(&status, "waiting_for_room",
                           "it stands in line until the host has room");
    return sandbox_status_save(store, &status, err);
}

int capacity_queue_join(struct control *control, const struct operation_record *operation,
                        struct error *err)
{
    return store_transact(control->store, 0, write_waiting, (void *)operation, err);
}

struct passing {
    const char *operation;
    bool lets_pass;
};

static int write_passing(struct store *store, void *context, struct error *err)
{
    const struct passing *passing = context;

    return store_put_waiting(store, passing->operation, !passing->lets_pass, err);
}

void capacity_queue_update_place(struct control *control, const struct operation_record *operation,
                                 bool *lets_pass)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct error ignored; /* the next refusal brings it here again */

    if (store_get_sandbox(control->store, operation->project, operation->sandbox.text, &sandbox,
                          &ignored) <= 0)
        return;

    struct passing passing = {operation->id.text,
                              placement_has_room(control, sandbox.effective.memory_mib)};
    if (passing.lets_pass != *lets_pass &&
        store_transact(control->store, 0, write_passing, &passing, &ignored) >= 0)
        *lets_pass = passing.lets_pass;
}
