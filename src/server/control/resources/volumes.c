#include "server/control/resources/volumes.h"

#include "protocol/reasons.h"
#include "server/control/nodes/node_links.h"
#include "server/control/operations/admission.h"
#include "server/control/records/operation_log.h"

#define MOUNT_PATH_LIMIT 1024

static bool is_within(const char *path, const char *top)
{
    return text_starts_with(path, top) && (!path[strlen(top)] || path[strlen(top)] == '/');
}

static const char *fault_of_path(const char *path)
{
    static const char *const kernels[] = {"/proc", "/sys", "/dev", "/run/berth"};
    auto_free char *closed = text_format("%s/", path);

    if (*path != '/' || strstr(closed, "//") || strstr(closed, "/./") || strstr(closed, "/../") ||
        strlen(path) > MOUNT_PATH_LIMIT)
        return "must be absolute and at most 1024 bytes, with no . or .. and no slash at the end";
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        if (is_within(path, kernels[i]) || is_within(kernels[i], path))
            return "must lie outside /proc, /sys, /dev and /run/berth";
    }
    return NULL;
}

int volumes_check_mounts(const json_t *mounts, struct error *err)
{
    int counts[2] = {0};

    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);
        const char *path = json_get_text(mount, "mount", "");
        const char *fault = fault_of_path(path);

        if (fault)
            return error_refuse(err, EINVAL, REASON_BAD_VALUE, "volume_mounts.mount %s", fault);
        if (++counts[json_get_flag(mount, "read_only", false)] > VOLUME_MAX_MOUNTS)
            return error_refuse(
                err, EINVAL, REASON_BAD_VALUE,
                "volume_mounts must have at most %d writable and %d read-only volumes",
                VOLUME_MAX_MOUNTS, VOLUME_MAX_MOUNTS);
        for (size_t j = 0; j < i; j++) {
            const json_t *other = json_array_get(mounts, j);
            const char *other_path = json_get_text(other, "mount", "");
            if (is_within(path, other_path) || is_within(other_path, path) ||
                json_equal(json_object_get(mount, "volume"), json_object_get(other, "volume")))
                return error_refuse(
                    err, EINVAL, REASON_BAD_VALUE,
                    "volume_mounts must name each volume once, and no path within another");
        }
    }
    return 0;
}

static int find_volume(struct store *store, const char *project, const char *id,
                       struct volume_record *ret, struct error *err)
{
    int found = store_get_volume(store, project, id, ret, err);

    if (found == 0)
        return error_refuse(err, ENOENT, REASON_VOLUME_NOT_FOUND, "there is no volume %s", id);
    return found < 0 ? found : 0;
}

/* Readers get along with each other, and a writer with nobody. */
static int require_free(const struct volume_record *volume, bool to_read, struct error *err)
{
    const json_t *holder = json_array_get(volume->holders, 0);
    bool is_read = json_get_flag(holder, "read_only", false);
    const char *name = volume->name ? volume->name : volume->id.text;

    if (volume->state == VOLUME_PROVISIONING || volume->state == VOLUME_DELETING)
        return error_refuse(err, EAGAIN, REASON_NOT_READY, "volume %s is %s; try again", name,
                            volume_state_name(volume->state));
    if (holder && !(to_read && is_read))
        return error_refuse(err, EBUSY, REASON_VOLUME_IN_USE,
                            "volume %s is mounted %s in sandbox %s; delete that sandbox first",
                            name, is_read ? "read-only" : "writable",
                            uuid_short(json_get_text(holder, "sandbox", volume->id.text)));
    return 0;
}

int volumes_hold(struct store *store, const struct sandbox_record *sandbox, struct error *err)
{
    for (size_t i = 0; i < json_array_size(sandbox->volumes); i++) {
        const json_t *mount = json_array_get(sandbox->volumes, i);
        auto_volume_record struct volume_record volume = {0};

        if (find_volume(store, sandbox->project, json_get_text(mount, "volume", ""), &volume, err) <
                0 ||
            require_free(&volume, json_get_flag(mount, "read_only", false), err) < 0 ||
            store_add_mount(store, sandbox, mount, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int volumes_refuse_writable(const json_t *mounts, const char *action, struct error *err)
{
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const json_t *mount = json_array_get(mounts, i);

        if (!json_get_flag(mount, "read_only", false))
            return error_refuse(
                err, EBUSY, REASON_WRITABLE_VOLUME,
                "cannot %s a sandbox with the writable volume at %.200s: a snapshot's "
                "memory would not match the volume later; mount it read-only",
                action, json_get_text(mount, "mount", ""));
    }
    return 0;
}

static int write_outcome(struct store *store, void *context, struct error *err)
{
    struct operation_record *operation = context;
    bool failed = operation->failure.code != 0;
    struct operation_record stored;
    bool stays = (operation->kind == OPERATION_CREATE_VOLUME) != failed;

    /* Another replica may have been quicker. */
    if (store_get_operation(store, operation->id.text, &stored, NULL, err) < 0)
        return error_pass(err);
    if (operation_has_ended(&stored))
        return 0;
    operation->state = failed ? OPERATION_FAILED : OPERATION_SUCCEEDED;
    operation->started_at_ms = operation->created_at_ms;
    operation->completed_at_ms = operation->updated_at_ms = clock_wall_ms();
    if ((stays ? store_put_volume_state(store, operation->volume.text, VOLUME_AVAILABLE, err)
               : store_remove_volume(store, operation->volume.text, err)) < 0)
        return error_pass(err);
    return store_put_operation(store, operation, failed ? "failed" : "completed", err);
}

static int work_on(struct control *control, const char *id, struct error *err)
{
    auto_json json_t *arguments = NULL;
    struct operation_record operation;

    if (store_get_operation(control->store, id, &operation, &arguments, err) < 0)
        return error_pass(err);
    bool creates = operation.kind == OPERATION_CREATE_VOLUME;
    if (operation_has_ended(&operation))
        return 0;

    const char *node = json_get_text(arguments, "node", "");
    if (control->node_connector && !node_link_is_up(control, node)) {
        int lost = lost_node_check(control->store, node, err);
        if (lost <= 0)
            return lost;
        if (creates)
            (void)error_refuse(&operation.failure, EAGAIN, REASON_NODE_UNAVAILABLE,
                               "its node is lost; try again");
    } else if (node_client_slow_call(control, creates ? "volume.create" : "volume.delete",
                                     arguments, NULL, err) < 0) {
        operation.failure = *err;
        /* A node that is away leaves the operation for later. */
        if (err->code == EAGAIN || err->code == ECONNRESET ||
            (creates && node_client_slow_call(control, "volume.delete", arguments, NULL, err) < 0))
            return error_pass(err);
    }
    if (store_transact(control->store, TRANSACTION_ESSENTIAL, write_outcome, &operation, err) < 0)
        return error_pass(err);
    change_announce(control, operation.volume.text);
    return 0;
}

/* False if another thread works on that volume, and this one is not to wait. */
static bool take_turn(struct control *control, const char *volume, bool waits)
{
    scoped_lock(&control->lock);

    while (waits && json_object_get(control->busy_volumes, volume))
        condition_wait(&control->changed, &control->lock, FOREVER);
    return !json_object_get(control->busy_volumes, volume) &&
           json_object_set(control->busy_volumes, volume, json_true()) == 0;
}

static void end_turn(struct control *control, const char *volume)
{
    scoped_lock(&control->lock);
    json_object_del(control->busy_volumes, volume);
    pthread_cond_broadcast(&control->changed);
}

static int work_on_volume(struct control *control, const char *volume, bool waits,
                          struct error *err)
{
    auto_json json_t *work = NULL;

    scoped_read_lock(&control->backup_lock);
    if (!take_turn(control, volume, waits))
        return 0;

    int result = store_list_volume_work(control->store, volume, &work, err);
    if (json_array_size(work))
        store_sync(control->store);
    for (size_t i = 0; result >= 0 && i < json_array_size(work); i++)
        result = work_on(control, json_string_value(json_array_get(work, i)), err);
    end_turn(control, volume);
    return result;
}

int volumes_work(struct control *control, struct error *err)
{
    auto_json json_t *volumes = NULL;

    if (store_list_volumes_with_work(control->store, &volumes, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        if (work_on_volume(control, json_string_value(json_array_get(volumes, i)), false, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int add_volume(struct store *store, const struct volume_record *volume, struct error *err)
{
    struct list_filter filter = {volume->project, .name = volume->name, .limit = 1};
    auto_volume_page struct volume_page namesakes = {0};

    if (quota_check(store, volume->project, "volume_mib", volume->size_mib, err) < 0 ||
        quota_check(store, volume->project, "disk_mib", volume->size_mib, err) < 0 ||
        (volume->name && store_list_volumes(store, &filter, &namesakes, err) < 0))
        return error_pass(err);
    if (namesakes.count)
        return error_refuse(err, EEXIST, REASON_NAME_TAKEN, "there is a volume named %s already",
                            volume->name);
    return store_add_volume(store, volume, err);
}

static int condemn_volume(struct store *store, const struct volume_record *wanted,
                          struct error *err)
{
    auto_volume_record struct volume_record volume = {0};

    if (find_volume(store, wanted->project, wanted->id.text, &volume, err) < 0 ||
        require_free(&volume, false, err) < 0)
        return error_pass(err);
    return store_put_volume_state(store, volume.id.text, VOLUME_DELETING, err);
}

static int write_request(struct store *store, void *context, struct error *err)
{
    struct admission *admission = context;
    const struct volume_record *volume = admission->context;
    struct sandbox_status target = {.id = volume->id};
    auto_json json_t *arguments =
        json_pack("{s:s, s:s, s:I}", "volume", volume->id.text, "node", volume->node.text,
                  "size_mib", (json_int_t)volume->size_mib);
    int repeat = admission_recall(store, admission, err);

    if (repeat != 0)
        return repeat;
    text_set(target.project, sizeof(target.project), volume->project);
    if ((admission->kind == OPERATION_CREATE_VOLUME ? add_volume : condemn_volume)(store, volume,
                                                                                   err) < 0 ||
        operation_log_add(store, &target, admission->kind, arguments, &admission->operation, err) <
            0)
        return error_pass(err);
    return receipt_keep(store, &admission->receipt, &admission->operation.id, err);
}

/* A new one joins the project's latest, so that a sandbox can mount both. */
static int find_its_node(struct control *control, struct volume_record *volume, struct error *err)
{
    struct list_filter latest = {volume->project, .limit = 1};
    auto_volume_record struct volume_record stored = {0};
    auto_volume_page struct volume_page others = {0};

    if (store_get_volume(control->store, volume->project, volume->id.text, &stored, err) < 0 ||
        store_list_volumes(control->store, &latest, &others, err) < 0)
        return error_pass(err);
    if (*stored.node.text)
        volume->node = stored.node;
    else if (others.count && placement_is_open(control, others.items[0].node.text))
        volume->node = others.items[0].node;
    else
        return placement_home_of(control, volume->project, &volume->node, err);
    return 0;
}

static int submit(struct admission admission, struct volume_record *volume,
                  struct operation_record *ret, struct error *err)
{
    struct control *control = admission.control;
    int flags = admission.kind == OPERATION_DELETE_VOLUME ? TRANSACTION_ESSENTIAL : 0;
    struct error later;

    text_set(volume->project, sizeof(volume->project), admission.caller->project);
    admission.context = volume;
    if (control->node_connector && find_its_node(control, volume, err) < 0)
        return error_pass(err);
    if (admission_commit(&admission, flags, write_request, err) < 0)
        return error_pass(err);
    if (work_on_volume(control, admission.operation.volume.text, true, &later) < 0)
        control->needs_cleanup = true;
    store_sync(control->store);
    return control_get_operation(control, admission.caller, admission.operation.id.text, 0, ret,
                                 err);
}

int control_create_volume(struct control *control, const struct caller *caller, const char *name,
                          int64_t size_mib, const struct idempotency *idempotency,
                          struct operation_record *ret, struct error *err)
{
    auto_volume_record struct volume_record volume = {.id = uuid_new(),
                                                      .name = name ? text_copy(name) : NULL,
                                                      .size_mib = size_mib,
                                                      .created_at_ms = clock_wall_ms()};

    return submit((struct admission){control, caller, receipt_for(caller, idempotency),
                                     .kind = OPERATION_CREATE_VOLUME},
                  &volume, ret, err);
}

int control_delete_volume(struct control *control, const struct caller *caller, const char *id,
                          const struct idempotency *idempotency, struct operation_record *ret,
                          struct error *err)
{
    struct volume_record volume = {0};

    text_set(volume.id.text, sizeof(volume.id.text), id);
    return submit((struct admission){control, caller, receipt_for(caller, idempotency),
                                     .kind = OPERATION_DELETE_VOLUME},
                  &volume, ret, err);
}

int control_get_volume(struct control *control, const struct caller *caller, const char *id,
                       struct volume_record *ret, struct error *err)
{
    return find_volume(control->store, caller->project, id, ret, err);
}

int control_list_volumes(struct control *control, const struct caller *caller,
                         const struct list_query *query, struct volume_page *ret, struct error *err)
{
    struct parsed_query parsed;

    query_parse(caller, query, "", &parsed);
    return store_list_volumes(control->store, &parsed.filter, ret, err);
}
