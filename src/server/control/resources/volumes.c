#include "server/control/resources/volumes.h"

#include "server/control/cluster/placement.h"
#include "server/control/operations/admission.h"
#include "server/control/operations/await.h"
#include "server/control/operations/volume_work.h"
#include "server/control/records/lookup.h"
#include "server/control/records/mounts.h"
#include "server/control/records/operation_log.h"
#include "server/control/records/quotas.h"
#include "server/store/volumes.h"

static int add_volume(struct store *store, const struct volume_record *volume, struct error *err)
{
    struct list_filter filter = {volume->project, .name = volume->name, .limit = 1};
    auto_volume_page struct volume_page namesakes = {0};
    struct project_usage more = {.volume_mib = volume->size_mib, .disk_mib = volume->size_mib};

    if (quota_check(store, volume->project, more, err) < 0 ||
        (volume->name && store_list_volumes(store, &filter, &namesakes, err) < 0))
        return error_pass(err);
    if (namesakes.count)
        return error_refuse(err, EEXIST, REASON_NAME_TAKEN, "there is a volume named %s already",
                            volume->name);
    return store_add_volume(store, volume, err);
}

static int mark_deleting(struct store *store, const struct volume_record *wanted, struct error *err)
{
    auto_volume_record struct volume_record volume = {0};

    if (find_volume(store, wanted->project, wanted->id.text, &volume, err) < 0 ||
        volume_require_free(&volume, false, err) < 0)
        return error_pass(err);
    return store_put_volume_state(store, volume.id.text, VOLUME_DELETING, err);
}

static int write_request(struct store *store, void *context, struct error *err)
{
    struct admission *admission = context;
    const struct volume_record *volume = admission->context;
    struct sandbox_status target = {.id = volume->id};
    struct operation_arguments arguments = {.volume = {volume->id, volume->size_mib},
                                            .node = volume->node};
    int repeat = admission_recall(store, admission, err);

    if (repeat != 0)
        return repeat;
    text_set(target.project, sizeof(target.project), volume->project);
    if ((admission->kind == OPERATION_CREATE_VOLUME ? add_volume : mark_deleting)(store, volume,
                                                                                  err) < 0 ||
        operation_log_add(store, &target, admission->kind, &arguments, &admission->operation, err) <
            0)
        return error_pass(err);
    return receipt_keep(store, &admission->receipt, &admission->operation.id, err);
}

/* A new volume goes to the node of the project's latest one, so that a sandbox can mount both. */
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

static int admit_and_do(struct admission admission, struct volume_record *volume,
                        struct operation_record *ret, struct error *err)
{
    struct control *control = admission.control;
    int flags = admission.kind == OPERATION_DELETE_VOLUME ? TRANSACTION_ESSENTIAL : 0;
    struct error later;

    text_set(volume->project, sizeof(volume->project), admission.caller->project);
    admission.context = volume;
    if (control->cluster && find_its_node(control, volume, err) < 0)
        return error_pass(err);
    if (admission_commit(&admission, flags, write_request, err) < 0)
        return error_pass(err);
    if (volume_work_do(control, admission.operation.volume.text, true, &later) < 0)
        control->needs_cleanup = true;
    store_sync(control->store);
    return control_get_operation(control, admission.caller, admission.operation.id.text, 0, ret,
                                 err);
}

int control_create_volume(struct control *control, const struct caller *caller, const char *name,
                          int64_t size_mib, const struct idempotency *idempotency,
                          struct operation_record *ret, struct error *err)
{
    struct volume_record volume = {
        .id = uuid_new(), .name = name, .size_mib = size_mib, .created_at_ms = clock_wall_ms()};

    return admit_and_do((struct admission){control, caller, receipt_for(caller, idempotency),
                                           .kind = OPERATION_CREATE_VOLUME},
                        &volume, ret, err);
}

int control_delete_volume(struct control *control, const struct caller *caller, const char *id,
                          const struct idempotency *idempotency, struct operation_record *ret,
                          struct error *err)
{
    struct volume_record volume = {0};

    text_set(volume.id.text, sizeof(volume.id.text), id);
    return admit_and_do((struct admission){control, caller, receipt_for(caller, idempotency),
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
