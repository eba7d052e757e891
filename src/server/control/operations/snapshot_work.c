#include "server/control/operations/snapshot_work.h"

#include "server/control/nodes/node_client.h"
#include "server/control/operations/creation.h"
#include "server/control/records/lookup.h"
#include "server/store/settings.h"
#include "server/store/snapshots.h"

struct periodic {
    const char *sandbox;
    struct caller owner;
};

/* 1 if a snapshot is to be taken. A sandbox that is not running has nothing new to save. */
static int write_next_time(struct store *store, void *context, struct error *err)
{
    struct periodic *periodic = context;
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct backlog backlog;

    if (find_owner(store, periodic->sandbox, &periodic->owner, err) < 0 ||
        find_sandbox(store, &periodic->owner, periodic->sandbox, &sandbox, err) < 0 ||
        store_get_backlog(store, periodic->sandbox, &backlog, err) < 0)
        return error_pass(err);
    if (backlog.count)
        return 0;
    int64_t interval_ms = sandbox.snapshot_schedule.interval_ms;
    if (store_put_snapshot_due(store, periodic->sandbox,
                               interval_ms ? clock_wall_ms() + interval_ms : 0, err) < 0)
        return error_pass(err);
    return interval_ms && sandbox.state == SANDBOX_RUNNING;
}

int snapshot_work_take_periodic(struct control *control, const char *sandbox, struct error *err)
{
    struct snapshot_record snapshot = {.kind = SNAPSHOT_PERIODIC};
    struct periodic periodic = {sandbox};
    struct admission admission = {control,
                                  &periodic.owner,
                                  .sandbox = sandbox,
                                  .kind = OPERATION_SNAPSHOT,
                                  .arguments = arguments_with_cause("schedule"),
                                  .prepare = prepare_snapshot,
                                  .context = &snapshot};
    int is_due = store_transact(control->store, 0, write_next_time, &periodic, err);

    return is_due <= 0 ? is_due : admit_action(&admission, 0, NULL, err);
}

struct retirement {
    struct arena *arena;
    struct uuid_list unneeded;
};

static int write_retirement(struct store *store, void *context, struct error *err)
{
    struct retirement *retirement = context;

    return store_retire_snapshots(store, retirement->arena, &retirement->unneeded, err);
}

static int write_files_gone(struct store *store, void *snapshot, struct error *err)
{
    return store_note_files_gone(store, snapshot, err);
}

int snapshot_work_retire(struct control *control, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct retirement retirement = {&arena};

    scoped_read_lock(&control->backup_lock);
    if (store_transact(control->store, TRANSACTION_DURABLE | TRANSACTION_ESSENTIAL,
                       write_retirement, &retirement, err) < 0)
        return error_pass(err);
    /* Otherwise a power cut could bring back the row of a snapshot that has no files. */
    if (retirement.unneeded.count)
        store_sync(control->store);
    FOR_EACH (id, retirement.unneeded) {
        if (node_client_call_all(
                control, rpc_snapshot_delete(&(struct snapshot_ref){*id}, NULL, NULL), err) < 0 ||
            store_transact(control->store, TRANSACTION_ESSENTIAL, write_files_gone, id->text, err) <
                0)
            return error_pass(err);
    }
    return 0;
}
