#include "server/control/resources/snapshots.h"

#include "protocol/reasons.h"
#include "server/control/operations/admission.h"

int find_snapshot(struct store *store, const struct caller *caller, const char *id,
                  struct snapshot_record *ret, json_t **ret_inherited, struct error *err)
{
    if (store_get_snapshot(store, id, ret, ret_inherited, err) < 0)
        return error_pass(err);
    if (ret->deleted || !text_equal(ret->project, caller->project))
        return error_refuse(err, ENOENT, REASON_SNAPSHOT_NOT_FOUND, "there is no snapshot %s", id);
    return 0;
}

int require_ready(const struct snapshot_record *snapshot, struct error *err)
{
    if (snapshot->state == SNAPSHOT_CREATING)
        return error_refuse(err, EAGAIN, REASON_NOT_READY,
                            "the snapshot is still being taken; try again");
    if (snapshot->state == SNAPSHOT_FAILED)
        return error_refuse(err, EBADMSG, REASON_SNAPSHOT_FAILED, "the snapshot was not taken: %s",
                            snapshot->failure);
    return 0;
}

/* 1 with the id of the sandbox's snapshot of this name. */
static int find_by_name(struct store *store, const struct sandbox_record *sandbox, const char *name,
                        struct uuid *ret, struct error *err)
{
    struct list_filter filter = {sandbox->project, .name = name, .limit = 1,
                                 .sandbox = sandbox->id.text};
    auto_snapshot_page struct snapshot_page page = {0};

    if (store_list_snapshots(store, &filter, &page, err) < 0)
        return error_pass(err);
    if (page.count)
        *ret = page.items[0].id;
    return page.count > 0;
}

int prepare_snapshot(struct store *store, struct admission *admission, struct error *err)
{
    struct snapshot_record *snapshot = admission->context;
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct uuid namesake;

    if (find_sandbox(store, admission->caller, admission->sandbox, &sandbox, err) < 0 ||
        volumes_refuse_writable(sandbox.volumes, "snapshot or fork", err) < 0)
        return error_pass(err);
    int count = store_count_snapshots(store, sandbox.id.text, SNAPSHOT_MANUAL, err);
    int taken = count < 0 || !snapshot->name
                    ? 0
                    : find_by_name(store, &sandbox, snapshot->name, &namesake, err);
    if (count < 0 || taken < 0)
        return error_pass(err);
    if (taken)
        return error_refuse(
            err, EEXIST, REASON_NAME_TAKEN,
            "the sandbox has a snapshot named %s; delete it, or choose another name",
            snapshot->name);
    if (count >= SNAPSHOT_MAX_COUNT && snapshot->kind == SNAPSHOT_MANUAL)
        return error_refuse(err, EDQUOT, REASON_OVER_QUOTA,
                            "the sandbox has %d snapshots; delete some", SNAPSHOT_MAX_COUNT);

    if (snapshot->kind == SNAPSHOT_MANUAL &&
        quota_check(store, sandbox.project, "snapshots", 1, err) < 0)
        return error_pass(err);

    snapshot->id = uuid_new();
    snapshot->sandbox = sandbox.id;
    snapshot->created_at_ms = clock_wall_ms();
    text_set(snapshot->project, sizeof(snapshot->project), sandbox.project);
    json_object_set_new(admission->arguments, "snapshot", json_string(snapshot->id.text));
    return store_add_snapshot(store, snapshot, err);
}

int control_snapshot(struct control *control, const struct caller *caller, const char *sandbox,
                     const char *name, const struct idempotency *idempotency, int wait_ms,
                     struct operation_record *ret, struct error *err)
{
    auto_snapshot_record struct snapshot_record snapshot = {.name = name ? text_copy(name) : NULL};
    auto_json json_t *arguments = json_object();
    struct admission admission = {control,
                                  caller,
                                  receipt_for(caller, idempotency),
                                  .sandbox = sandbox,
                                  OPERATION_SNAPSHOT,
                                  arguments,
                                  prepare_snapshot,
                                  &snapshot};

    return admit_action(&admission, wait_ms, ret, err);
}

static int refuse_with_writable_volume(struct store *store, struct admission *admission,
                                       struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};

    if (find_sandbox(store, admission->caller, admission->sandbox, &sandbox, err) < 0)
        return error_pass(err);
    return volumes_refuse_writable(sandbox.volumes, "snapshot", err);
}

int control_schedule_snapshots(struct control *control, const struct caller *caller,
                               const char *sandbox, const struct snapshot_schedule *schedule,
                               const struct idempotency *idempotency, int wait_ms,
                               struct operation_record *ret, struct error *err)
{
    auto_json json_t *arguments = json_pack("{s:{s:n}}", "changes", "schedule");
    struct admission admission = {control,
                                  caller,
                                  receipt_for(caller, idempotency),
                                  .sandbox = sandbox,
                                  OPERATION_DISABLE_SNAPSHOTS,
                                  arguments};

    if (schedule) {
        json_int_t interval_ms =
            schedule->interval_ms ? schedule->interval_ms : SCHEDULE_DEFAULT_INTERVAL_MS;
        json_int_t keep = schedule->keep ? schedule->keep : SCHEDULE_DEFAULT_KEEP;

        if (interval_ms < SCHEDULE_MIN_INTERVAL_MS)
            return error_refuse(err, EINVAL, REASON_BAD_VALUE, "interval must be 1s or more");
        json_object_set_new(json_object_get(arguments, "changes"), "schedule",
                            json_pack("{s:I, s:I}", "interval_ms", interval_ms, "keep", keep));
        admission.kind = OPERATION_ENABLE_SNAPSHOTS;
        admission.prepare = refuse_with_writable_volume;
    }
    return admit_action(&admission, wait_ms, ret, err);
}

struct turn {
    const char *sandbox;
    struct caller owner;
};

/* 1 if a snapshot is to be taken. One that is not running has nothing new to save. */
static int write_turn(struct store *store, void *context, struct error *err)
{
    struct turn *turn = context;
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct backlog backlog;

    if (find_owner(store, turn->sandbox, &turn->owner, err) < 0 ||
        find_sandbox(store, &turn->owner, turn->sandbox, &sandbox, err) < 0 ||
        store_get_backlog(store, turn->sandbox, &backlog, err) < 0)
        return error_pass(err);
    if (backlog.count)
        return 0;
    int64_t interval_ms = json_get_integer(sandbox.schedule, "interval_ms", 0);
    if (store_put_snapshot_due(store, turn->sandbox,
                               interval_ms ? clock_wall_ms() + interval_ms : 0, err) < 0)
        return error_pass(err);
    return interval_ms && sandbox.state == SANDBOX_RUNNING;
}

int snapshots_take_periodic(struct control *control, const char *sandbox, struct error *err)
{
    struct snapshot_record snapshot = {.kind = SNAPSHOT_PERIODIC};
    auto_json json_t *arguments = json_pack("{s:s}", "cause", "schedule");
    struct turn turn = {sandbox};
    struct admission admission = {
        control,   &turn.owner,      .sandbox = sandbox, OPERATION_SNAPSHOT,
        arguments, prepare_snapshot, &snapshot};
    int is_due = store_transact(control->store, 0, write_turn, &turn, err);

    return is_due <= 0 ? is_due : admit_action(&admission, 0, NULL, err);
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

static int write_retirement(struct store *store, void *context, struct error *err)
{
    json_t **unneeded = context;

    json_decref(take_pointer(*unneeded));
    return store_retire_snapshots(store, unneeded, err);
}

static int write_files_gone(struct store *store, void *snapshot, struct error *err)
{
    return store_note_files_gone(store, snapshot, err);
}

int snapshots_tidy(struct control *control, struct error *err)
{
    auto_json json_t *unneeded = NULL;

    scoped_read_lock(&control->backup_lock);
    if (store_transact(control->store, TRANSACTION_DURABLE | TRANSACTION_ESSENTIAL,
                       write_retirement, &unneeded, err) < 0)
        return error_pass(err);
    /* Or a power cut could bring back the row of a snapshot that has no files. */
    if (json_array_size(unneeded))
        store_sync(control->store);
    for (size_t i = 0; i < json_array_size(unneeded); i++) {
        const char *id = json_string_value(json_array_get(unneeded, i));
        auto_json json_t *request = json_pack("{s:s}", "snapshot", id);

        if (node_client_call_all(control, "snapshot.delete", request, SLOW_CALL_TIMEOUT_MS, NULL,
                                 err) < 0 ||
            store_transact(control->store, TRANSACTION_ESSENTIAL, write_files_gone, (void *)id,
                           err) < 0)
            return error_pass(err);
    }
    return 0;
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
    if (snapshots_tidy(control, &later) < 0)
        control->needs_cleanup = true;
    return 0;
}

static int check_fit(const struct sandbox_record *sandbox, const struct snapshot_record *snapshot,
                     const json_t *inherited, struct error *err)
{
    const json_t *volumes = json_object_get(inherited, "volumes");
    const char *misfit =
        !text_equal(sandbox->template_digest, snapshot->template_digest) ? "template"
        : memcmp(&sandbox->effective, &snapshot->effective, sizeof(sandbox->effective)) != 0
            ? "size"
        : (volumes || sandbox->volumes) && !json_equal(volumes, sandbox->volumes) ? "set of volumes"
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
    auto_json json_t *inherited = NULL;
    struct uuid id;

    if (find_sandbox(store, admission->caller, admission->sandbox, &sandbox, err) < 0 ||
        volumes_refuse_writable(sandbox.volumes, "roll back", err) < 0)
        return error_pass(err);
    int found =
        uuid_parse(reference + (text_starts_with(reference, "snap_") ? strlen("snap_") : 0), &id)
            ? 1
            : find_by_name(store, &sandbox, reference, &id, err);
    if (found == 0)
        return error_refuse(err, ENOENT, REASON_SNAPSHOT_NOT_FOUND,
                            "the sandbox has no snapshot named %s", reference);
    if (found < 0 ||
        find_snapshot(store, admission->caller, id.text, &snapshot, &inherited, err) < 0 ||
        require_ready(&snapshot, err) < 0 || check_fit(&sandbox, &snapshot, inherited, err) < 0)
        return error_pass(err);
    json_object_set_new(admission->arguments, "snapshot", json_string(id.text));
    return 0;
}

int control_rollback(struct control *control, const struct caller *caller,
                     const struct rollback_request *request, const struct idempotency *idempotency,
                     int wait_ms, struct operation_record *ret, struct error *err)
{
    auto_json json_t *arguments = json_pack("{s:b}", "run", !request->stay_suspended);
    struct admission admission = {control,
                                  caller,
                                  receipt_for(caller, idempotency),
                                  .sandbox = request->sandbox,
                                  OPERATION_ROLLBACK,
                                  arguments,
                                  prepare_rollback,
                                  (void *)request->snapshot};

    return admit_action(&admission, wait_ms, ret, err);
}
