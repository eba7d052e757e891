#include "server/control/operations/creation.h"

#include "protocol/reasons.h"
#include "server/control/operations/capacity_queue.h"
#include "server/control/records/lookup.h"
#include "server/control/records/mounts.h"
#include "server/control/records/operation_log.h"
#include "server/control/records/quotas.h"
#include "server/control/records/sealed_secrets.h"
#include "server/store/snapshots.h"

#define MAX_WAITING 1000
#define SNAPSHOT_MAX_COUNT 1000 /* manual ones, of one sandbox */

int check_capacity(const struct admission *admission, int64_t count,
                   const struct sandbox_size *size, bool waits, struct error *err)
{
    const struct control *control = admission->control;
    const struct usage *capacity = &control->capacity;
    const char *project = admission->caller->project;
    struct usage usage;

    struct project_usage more = {count, count * size->memory_mib,
                                 .disk_mib = count * size->disk_mib};
    if (quota_check(control->store, project, more, err) < 0)
        return error_pass(err);

    int waiting = waits ? store_count_waiting(control->store, err) : 0;
    if (waiting < 0)
        return waiting;
    if (waiting + count > MAX_WAITING)
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "%d operations are waiting for room already; try again", waiting);
    /* In a cluster, each node has limits of its own. */
    if (control->cluster || (waits && size->memory_mib <= capacity->memory_mib))
        return 0;
    if (store_get_usage(control->store, &usage, err) < 0)
        return error_pass(err);
    if (usage.sandboxes + count > capacity->sandboxes)
        return error_refuse(
            err, EAGAIN, REASON_NO_CAPACITY,
            "no room for %s: %lld of %lld are live; delete or suspend one, or raise "
            "max-sandboxes",
            count == 1 ? "another sandbox" : "so many more sandboxes", (long long)usage.sandboxes,
            (long long)capacity->sandboxes);
    if (usage.memory_mib + count * size->memory_mib > capacity->memory_mib)
        return error_refuse(err, EAGAIN, REASON_NO_CAPACITY,
                            "no room for %lld MiB of memory: %lld of %lld MiB are taken; ask for "
                            "less, delete or suspend a sandbox, or raise max-memory",
                            (long long)count * size->memory_mib, (long long)usage.memory_mib,
                            (long long)capacity->memory_mib);
    return 0;
}

int check_name_is_free(struct store *store, const char *project, const char *name,
                       struct error *err)
{
    auto_sandbox_page struct sandbox_page page = {0};

    if (name && store_list_sandboxes(store, &(struct list_filter){project, NULL, name, .limit = 1},
                                     &page, err) < 0)
        return error_pass(err);
    if (page.count)
        return error_refuse(err, EEXIST, REASON_NAME_TAKEN,
                            "there is a sandbox named %s already; choose another name, or delete "
                            "that one with `berth rm %s`",
                            name, uuid_short(page.items[0].id.text));
    return 0;
}

int write_new_sandbox(struct store *store, const struct new_sandbox *sandbox,
                      struct operation_record *ret, struct error *err)
{
    const struct sandbox_record *record = &sandbox->record;
    struct sandbox_status status = {.id = record->id};
    auto_arena struct arena arena = {0};
    struct rule_list rules = sandbox->rules;

    if (references_bind(store, record->project, &rules, &arena, err) < 0 ||
        store_add_sandbox(store, record, sandbox->env, rules, err) < 0 ||
        mounts_hold(store, record, err) < 0)
        return error_pass(err);

    /* A create always has env and rules, even if they are empty. */
    struct operation_arguments arguments = {
        .request = {
            .lifecycle = {.rules = rules.items ? rules : NO_RULES, .snapshot = record->origin},
            .project = record->project,
            .identity = {uuid_short(record->id.text),
                         sandbox->env.items ? sandbox->env
                                            : (struct text_map){arena_alloc(&arena, 0)}},
            .template = sandbox->template}};
    /* A fork has its size and volumes from its snapshot. */
    if (sandbox->template) {
        arguments.request.size = record->effective;
        arguments.request.volumes = record->settings.volumes;
    }
    capacity_queue_allow_wait(&arguments, sandbox->room_wait_ms);
    text_set(status.project, sizeof(status.project), record->project);
    return operation_log_add(store, &status, OPERATION_CREATE, &arguments, ret, err);
}

int find_snapshot_by_name(struct store *store, const struct sandbox_record *sandbox,
                          const char *name, struct uuid *ret, struct error *err)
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
        mounts_refuse_writable(sandbox.settings.volumes, "snapshot or fork", err) < 0)
        return error_pass(err);
    int count = store_count_snapshots(store, sandbox.id.text, SNAPSHOT_MANUAL, err);
    int taken = count < 0 || !snapshot->name
                    ? 0
                    : find_snapshot_by_name(store, &sandbox, snapshot->name, &namesake, err);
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
        quota_check(store, sandbox.project, (struct project_usage){.snapshots = 1}, err) < 0)
        return error_pass(err);

    snapshot->id = uuid_new();
    snapshot->sandbox = sandbox.id;
    snapshot->created_at_ms = clock_wall_ms();
    text_set(snapshot->project, sizeof(snapshot->project), sandbox.project);
    admission->arguments.request.lifecycle.snapshot = snapshot->id;
    return store_add_snapshot(store, snapshot, err);
}
