#include "server/control/operations/volume_work.h"

#include "server/control/cluster/lost_nodes.h"
#include "server/control/core/changes.h"
#include "server/control/nodes/node_client.h"
#include "server/store/operations.h"
#include "server/store/volumes.h"

static int write_outcome(struct store *store, void *context, struct error *err)
{
    struct operation_record *operation = context;
    bool failed = operation->failure.code != 0;
    struct operation_record stored;
    bool stays = (operation->kind == OPERATION_CREATE_VOLUME) != failed;

    /* Another replica may have been quicker. */
    if (store_get_operation(store, operation->id.text, &stored, err) < 0)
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

/* Sets the operation's failure if the node refuses. An error leaves the operation for later. */
static int ask_node(struct control *control, struct operation_record *operation,
                    const struct operation_arguments *arguments, struct error *err)
{
    const char *node = control->cluster ? arguments->node.text : "";
    struct volume_ref volume = {arguments->volume.volume};
    struct rpc removal = rpc_volume_delete(&volume, NULL, NULL);
    bool creates = operation->kind == OPERATION_CREATE_VOLUME;

    if (node_client_call(control, node,
                         creates ? rpc_volume_create(&arguments->volume, NULL, NULL) : removal,
                         SLOW_CALL_TIMEOUT_MS, err) == 0)
        return 0;
    operation->failure = *err;
    if (err->code == EAGAIN || err->code == ECONNRESET)
        return error_pass(err);
    return creates ? node_client_call(control, node, removal, SLOW_CALL_TIMEOUT_MS, err) : 0;
}

static int do_operation(struct control *control, const char *id, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct operation_arguments arguments = {0};
    struct operation_record operation = {0};

    if (store_get_operation_and_arguments(control->store, id, &arena, &operation, &arguments, err) <
        0)
        return error_pass(err);
    if (operation_has_ended(&operation))
        return 0;

    if (control->cluster && !node_link_is_up(control, arguments.node.text)) {
        int lost = lost_node_check(control->store, arguments.node.text, err);
        if (lost <= 0)
            return lost;
        if (operation.kind == OPERATION_CREATE_VOLUME)
            (void)error_refuse(&operation.failure, EAGAIN, REASON_NODE_UNAVAILABLE,
                               "its node is lost; try again");
    } else if (ask_node(control, &operation, &arguments, err) < 0) {
        return error_pass(err);
    }
    if (store_transact(control->store, TRANSACTION_ESSENTIAL, write_outcome, &operation, err) < 0)
        return error_pass(err);
    change_announce(control, operation.volume.text);
    return 0;
}

int volume_work_do(struct control *control, const char *volume, bool waits, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct uuid_list operations = {0};

    scoped_read_lock(&control->backup_lock);
    auto_key_lock struct key_lock lock =
        (waits ? key_lock_take : key_lock_try)(&control->volume_work, volume);
    if (!lock.locks)
        return 0;
    if (store_list_volume_work(control->store, volume, &arena, &operations, err) < 0)
        return error_pass(err);
    if (operations.count)
        store_sync(control->store);
    FOR_EACH (operation, operations) {
        if (do_operation(control, operation->text, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int volume_work_do_all(struct control *control, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct uuid_list volumes = {0};

    if (store_list_volumes_with_work(control->store, &arena, &volumes, err) < 0)
        return error_pass(err);
    FOR_EACH (volume, volumes) {
        if (volume_work_do(control, volume->text, false, err) < 0)
            return error_pass(err);
    }
    return 0;
}
