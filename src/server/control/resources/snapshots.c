#include "server/control/resources/snapshots.h"

#include "server/control/operations/creation.h"
#include "server/control/operations/snapshot_work.h"
#include "server/control/records/lookup.h"
#include "server/control/records/mounts.h"
#include "server/store/snapshots.h"

int control_snapshot(struct control *control, const struct caller *caller, const char *sandbox,
                     const char *name, const struct idempotency *idempotency, int wait_ms,
                     struct operation_record *ret, struct error *err)
{
    struct snapshot_record snapshot = {.name = name, .kind = SNAPSHOT_MANUAL};
    struct admission admission = {control,
                                  caller,
                                  receipt_for(caller, idempotency),
                                  .sandbox = sandbox,
                                  .kind = OPERATION_SNAPSHOT,
                                  .prepare = prepare_snapshot,
                                  .context = &snapshot};

    return admit_action(&admission, wait_ms, ret, err);
}

static int refuse_with_writable_volume(struct store *store, struct admission *admission,
                                       struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};

    if (find_sandbox(store, admission->caller, admission->sandbox, &sandbox, err) < 0)
        return error_pass(err);
    return mounts_refuse_writable(sandbox.settings.volumes, "snapshot", err);
}

int control_schedule_snapshots(struct control *control, const struct caller *caller,
                               const char *sandbox, const struct snapshot_schedule *schedule,
                               const struct idempotency *idempotency, int wait_ms,
                               struct operation_record *ret, struct error *err)
{
    struct sandbox_changes changes = {.sets_schedule = true};
    struct admission admission = {control,
                                  caller,
                                  receipt_for(caller, idempotency),
                                  .sandbox = sandbox,
                                  .kind = OPERATION_DISABLE_SNAPSHOTS,
                                  .arguments.changes = &changes};

    if (schedule) {
        changes.schedule.interval_ms =
            schedule->interval_ms ? schedule->interval_ms : SCHEDULE_DEFAULT_INTERVAL_MS;
        changes.schedule.keep = schedule->keep ? schedule->keep : SCHEDULE_DEFAULT_KEEP;
        if (changes.schedule.interval_ms < SCHEDULE_MIN_INTERVAL_MS)
            return error_refuse(err, EINVAL, REASON_BAD_VALUE, "interval must be 1s or more");
        admission.kind = OPERATION_ENABLE_SNAPSHOTS;
        admission.prepare = refuse_with_writable_volume;
    }
    return admit_action(&admission, wait_ms, ret, err);
}

int control_get_snapshot(struct control *control, const struct caller *caller, const char *id,
                         struct snapshot_record *ret, struct error *err)
{
    return find_snapshot(control->store, caller, id, ret, NULL, err);
}

int control_list_snapshots(struct control *control, const struct caller *caller,
                           const char *sandbox, const struct list_query *query,
                           struct snapshot_page *ret, struct error *err)
{
    struct parsed_query parsed;
    struct sandbox_status status;

    if (sandbox && find_sandbox_status(control->store, caller, sandbox, &status, err) < 0)
        return error_pass(err);
    query_parse(caller, query, "snap_", &parsed);
    parsed.filter.sandbox = sandbox;
    return store_list_snapshots(control->store, &parsed.filter, ret, err);
}

static int write_deletion(struct store *store, void *context, struct error *err)
{
    struct admission *admission = context;
    auto_snapshot_record struct snapshot_record snapshot = {0};
    int repeat = receipt_recall(store, &admission->receipt, &snapshot.id, err);

    if (repeat != 0)
        return repeat;
    if (find_snapshot(store, admission->caller, admission->context, &snapshot, NULL, err) < 0 ||
        store_delete_snapshot(store, snapshot.id.text, err) < 0)
        return error_pass(err);
    return receipt_keep(store, &admission->receipt, &snapshot.id, err);
}

int control_delete_snapshot(struct control *control, const struct caller *caller, const char *id,
                            const struct idempotency *idempotency, struct error *err)
{
    struct admission admission = {control, caller, receipt_for(caller, idempotency),
                                  .context = (void *)id};
    struct error later;

    if (admission_commit(&admission, TRANSACTION_ESSENTIAL, write_deletion, err) < 0)
        return error_pass(err);
    store_sync(control->store);
    if (snapshot_work_retire(control, &later) < 0)
        control->needs_cleanup = true;
    return 0;
}

static bool are_same_mounts(struct volume_mount_list a, struct volume_mount_list b)
{
    for (size_t i = 0; i < a.count && i < b.count; i++) {
        if (!message_equal(volume_mount_message(&a.items[i]), volume_mount_message(&b.items[i])))
            return false;
    }
    return a.count == b.count;
}

static int check_fit(const struct sandbox_record *sandbox, const struct snapshot_record *snapshot,
                     const struct inherited_settings *inherited, struct error *err)
{
    const char *misfit =
        !text_equal(sandbox->template_digest, snapshot->template_digest) ? "template"
        : memcmp(&sandbox->effective, &snapshot->effective, sizeof(sandbox->effective)) != 0
            ? "size"
        : !are_same_mounts(inherited->settings.volumes, sandbox->settings.volumes)
            ? "set of volumes"
            : NULL;

    if (misfit)
        return error_refuse(err, EINVAL, REASON_SNAPSHOT_MISMATCH,
                            "the snapshot has another %s than the sandbox; fork it instead",
                            misfit);
    return 0;
}

static int prepare_rollback(struct store *store, struct admission *admission, struct error *err)
{
    const char *reference = admission->context;
    auto_sandbox_record struct sandbox_record sandbox = {0};
    auto_snapshot_record struct snapshot_record snapshot = {0};
    struct inherited_settings inherited = {0};
    struct uuid id;

    if (find_sandbox(store, admission->caller, admission->sandbox, &sandbox, err) < 0 ||
        mounts_refuse_writable(sandbox.settings.volumes, "roll back", err) < 0)
        return error_pass(err);
    int found =
        uuid_parse(reference + (text_starts_with(reference, "snap_") ? strlen("snap_") : 0), &id)
            ? 1
            : find_snapshot_by_name(store, &sandbox, reference, &id, err);
    if (found == 0)
        return error_refuse(err, ENOENT, REASON_SNAPSHOT_NOT_FOUND,
                            "the sandbox has no snapshot named %s", reference);
    if (found < 0 ||
        find_snapshot(store, admission->caller, id.text, &snapshot, &inherited, err) < 0 ||
        require_ready(&snapshot, err) < 0 || check_fit(&sandbox, &snapshot, &inherited, err) < 0)
        return error_pass(err);
    admission->arguments.request.lifecycle.snapshot = id;
    return 0;
}

int control_rollback(struct control *control, const struct caller *caller,
                     const struct rollback_request *request, const struct idempotency *idempotency,
                     int wait_ms, struct operation_record *ret, struct error *err)
{
    struct admission admission = {control,
                                  caller,
                                  receipt_for(caller, idempotency),
                                  .sandbox = request->sandbox,
                                  .kind = OPERATION_ROLLBACK,
                                  .arguments.request.lifecycle.run =
                                      some_flag(!request->stay_suspended),
                                  .prepare = prepare_rollback,
                                  .context = (void *)request->snapshot};

    return admit_action(&admission, wait_ms, ret, err);
}
