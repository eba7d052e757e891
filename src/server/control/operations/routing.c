#include "server/control/operations/routing.h"

#include "protocol/guest_calls/target.h"
#include "server/control/cluster/placement.h"
#include "server/control/operations/admission.h"
#include "server/control/records/lookup.h"
#include "server/control/records/operation_log.h"
#include "server/store/snapshots.h"

#define RELOCATION_TIMEOUT_MS 120000

/* Queues an operation that changes nothing, which still makes a node fetch the sandbox. */
static int relocate(struct control *control, struct sandbox_status *status, struct error *err)
{
    struct uuid id = status->id;
    struct operation_record operation;
    struct caller owner;
    struct admission admission = {control, &owner, .sandbox = id.text,
                                  .kind = status->observed == SANDBOX_STOPPED ? OPERATION_STOP
                                                                              : OPERATION_SUSPEND,
                                  .arguments = arguments_with_cause(CAUSE_RELOCATION)};

    if (find_owner(control->store, id.text, &owner, err) < 0 ||
        admit_action(&admission, RELOCATION_TIMEOUT_MS, &operation, err) < 0)
        return error_pass(err);
    if (operation.failure.code) {
        *err = operation.failure;
        return error_pass(err);
    }
    return store_get_sandbox_status(control->store, id.text, status, err);
}

int route_to_sandbox(struct control *control, const char *id, struct uuid *ret, struct error *err)
{
    struct sandbox_status status = {0};

    *ret = (struct uuid){0};
    if (!control->cluster)
        return 0;
    if (store_get_sandbox_status(control->store, id, &status, err) < 0)
        return error_pass(err);
    if ((status.location == LOCATION_BUCKET ||
         (status.location == LOCATION_BOTH && !node_link_is_up(control, status.node.text))) &&
        relocate(control, &status, err) < 0)
        return error_pass(err);
    if (text_equal(status.reason, REASON_NODE_LOST))
        return error_refuse(err, EBUSY, REASON_SANDBOX_NOT_RUNNING, "%s", status.message);
    if (!*status.node.text)
        return error_refuse(err, ENOENT, REASON_SANDBOX_NOT_FOUND, "sandbox %s is on no node", id);
    *ret = status.node;
    return 0;
}

int route_to_snapshot(struct control *control, const char *id, struct uuid *ret, struct error *err)
{
    auto_snapshot_record struct snapshot_record snapshot = {0};

    *ret = (struct uuid){0};
    if (!control->cluster)
        return 0;
    if (store_get_snapshot(control->store, id, &snapshot, NULL, err) < 0)
        return error_pass(err);
    *ret = snapshot.node;
    return snapshot.copied_at_ms && !node_link_is_up(control, ret->text)
               ? placement_home_of(control, snapshot.project, ret, err)
               : 0;
}

int route_to_project(struct control *control, const char *project, struct uuid *ret,
                     struct error *err)
{
    *ret = (struct uuid){0};
    return control->cluster ? placement_home_of(control, project, ret, err) : 0;
}

int stream_from_sandbox(struct control *control, const char *project, const char *sandbox,
                        struct rpc rpc, int timeout_ms, struct error *err)
{
    struct call_target target = {.sandbox = id_of_text(sandbox), .project = project};
    struct uuid node;

    if (route_to_sandbox(control, sandbox, &node, err) < 0)
        return error_pass(err);
    return node_client_stream(control, node.text, rpc_with(rpc, call_target_message(&target)),
                              timeout_ms, err);
}

int call_about_sandbox(struct control *control, const char *sandbox, struct rpc rpc, int timeout_ms,
                       struct error *err)
{
    auto_fd int fd = stream_from_sandbox(control, NULL, sandbox, rpc, timeout_ms, err);

    return fd < 0 ? fd : 0;
}

int call_for_project(struct control *control, const char *project, struct rpc rpc, int timeout_ms,
                     struct error *err)
{
    struct uuid node;

    if (route_to_project(control, project, &node, err) < 0)
        return error_pass(err);
    return node_client_call(control, node.text, rpc, timeout_ms, err);
}
