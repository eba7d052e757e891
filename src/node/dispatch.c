#include "node/dispatch.h"

#include "node/handlers.h"
#include "node/pool/pins.h"
#include "node/remote/remote_sandboxes.h"
#include "node/sandbox/forward.h"
#include "node/sandbox/node_lease.h"

const struct call_handler *dispatch_find(const struct call *call)
{
    static const struct call_handler *const tables[] = {
        build_vm_calls,       cache_calls,          collect_calls,         create_calls,
        diff_calls,           egress_calls,         file_watcher_calls,    inspection_calls,
        lifecycle_calls,      orphan_calls,         publish_calls,         query_calls,
        remote_collect_calls, remote_sandbox_calls, remote_snapshot_calls, snapshot_calls,
        staging_calls,        storage_calls,        template_calls,        volume_calls,
    };
    const struct call_handler *handler = NULL;

    for (size_t i = 0; !handler && i < COUNT_OF(tables); i++)
        handler = call_find(tables[i], call);
    return handler;
}

static int refuse_unknown(void *node, struct call *call, struct error *err)
{
    return error_say(err, ENOSYS, "the node has no call %s; upgrade berth on it", call->name);
}

static const struct call_handler *handler_of(const struct call *call)
{
    static const struct call_handler forwarded = {.run = forward_call};
    static const struct call_handler unknown = {.run = refuse_unknown};

    if (call_has(call->id, TO_NODE))
        return dispatch_find(call);
    return call_has(call->id, TO_KEEPER) ? &forwarded : &unknown;
}

static enum pin_scope_kind pin_scope_of(enum call_id id)
{
    if (call_has(id, HOLDS_JOB))
        return PINS_OF_JOB;
    return call_has(id, PART_OF_JOB) ? PINS_OF_JOB_CALL : PINS_OF_CALL;
}

void dispatch_call(struct node *node, struct call *call)
{
    struct call_scope scope = {0};
    struct pin_scope pins;
    struct error err;

    if (call_decode(call, call_scope_target(&scope), &err) < 0 ||
        node_lease_admit(call, scope.valid_until_ms, &err) < 0) {
        channel_fail(call->fd, &err);
        return;
    }
    remote_cancel_transfers(node, call);
    pins_begin(&pins, pin_scope_of(call->id), scope.project);
    (void)call_serve(handler_of(call), node, call);
    pins_end();
}
