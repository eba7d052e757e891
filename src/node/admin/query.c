/* Calls about the node as a whole. */
#include <limits.h>
#include <poll.h>

#include "lib/vmm/protections.h"
#include "node/folders.h"
#include "node/handlers.h"
#include "node/pool/pool.h"
#include "node/pool/vmm_choice.h"
#include "node/remote/heartbeat.h"
#include "node/remote/remote.h"
#include "node/sandbox/lifecycle.h"
#include "node/sandbox/node_lease.h"
#include "protocol/eviction.h"

#define LEAVE_GLANCE_MS 20
#define HANG_UP_CHECK_MS 10000

static struct node_info describe(const struct node *node, struct arena *arena)
{
    struct vmm_build *vmm = ARENA_NEW(arena, struct vmm_build);
    char host[HOST_NAME_MAX + 1] = "";

    *vmm = vmm_choice_current(node);
    (void)gethostname(host, sizeof(host) - 1);

    struct node_info info = {
        .vmm = vmm->vmm,
        .accel = vmm->accel,
        .vmm_version = vmm->version,
        .pool_ready = pool_ready_count(),
        .pool_size = node->config->pool,
        .node = node->id,
        .run = node->run,
        .name = arena_text(arena, node->config->node_name ? node->config->node_name : host),
        .capacity = capacity_describe(node, arena),
    };
    node_lease_describe(&info);
    remote_describe(node, vmm, arena, &info);
    return info;
}

static int report_info(void *node, struct call *call, struct error *err)
{
    struct node_info info = describe(node, &call->arena);

    call_set_result(call, node_info_message(&info));
    return 0;
}

/* berth doctor asks this, since it has another cgroup and perhaps other rights than the server. */
static int report_runtime(void *node, struct call *call, struct error *err)
{
    struct node_runtime runtime = {vmm_choice_current(node), vmm_try_protections(&call->arena)};

    call_set_result(call, node_runtime_message(&runtime));
    return 0;
}

static int take_grant(const struct node *node, const struct lease_grant *grant, int fd,
                      struct error *err)
{
    auto_arena struct arena arena = {0};

    if (node_lease_extend(grant, err) < 0)
        return error_pass(err);

    struct node_info info = describe(node, &arena);
    info.heartbeat = some_integer(heartbeat_raise(node, grant->heartbeat));
    if (grant->store_every_ms.is_set)
        heartbeat_store_later(node, grant->store_every_ms.value);
    return channel_send_reply(fd, node_info_message(&info), err);
}

/* Further grants follow on the same connection, and each is answered like the first. */
static int take_grants(void *node, struct call *call, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct lease_grant grant = {0};

    if (call_decode(call, lease_grant_target(&grant), err) < 0)
        return error_pass(err);
    call->replied = true;
    do {
        if (take_grant(node, &grant, call->fd, err) < 0)
            return error_pass(err);
        arena_free(&arena);
    } while (channel_receive_message(call->fd, &arena, lease_grant_target(&grant), FOREVER, err) >=
             0);
    return 0;
}

static int watch_sandboxes(void *node, struct call *call, struct error *err)
{
    auto_arena struct arena arena = {0};
    int64_t revision = 0;
    struct watch_reply reply = {sandbox_changes_since(&revision, 0, &arena)};

    remote_add_stored_keys(node, reply.sandboxes, &arena);
    call->replied = true;
    if (channel_send_reply(call->fd, watch_reply_message(&reply), err) < 0)
        return error_pass(err);
    while (io_wait(call->fd, POLLIN, deadline_after(0)) == -ETIMEDOUT) {
        arena_free(&arena);

        struct sandbox_report_list changes =
            sandbox_changes_since(&revision, HANG_UP_CHECK_MS, &arena);
        FOR_EACH (report, changes) {
            if (channel_send_message(call->fd, sandbox_report_message(report), FOREVER, err) < 0)
                return error_pass(err);
        }
    }
    return 0;
}

static int drain(void *node, struct call *call, struct error *err)
{
    pool_drain();
    return 0;
}

/* One that fails does not keep the others from being saved. */
static int suspend_all(struct node *node, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct uuid_list live = sandbox_live_ids(&arena);
    int result = 0;

    FOR_EACH (id, live) {
        struct error failure;

        if (sandbox_evict(node, id, EVICTED_BY_SHUTDOWN, &failure) < 0) {
            *err = failure;
            result = error_wrap(err, "suspend sandbox %s", id->text);
        }
    }
    return result;
}

/* The loop repeats until VMs that were still starting have been suspended too. */
static int leave(void *node, struct call *call, struct error *err)
{
    pool_drain();
    for (; capacity_close(); clock_sleep_ms(LEAVE_GLANCE_MS)) {
        if (suspend_all(node, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int list_snapshots(void *node, struct call *call, struct error *err)
{
    struct snapshot_ids reply = {folder_ids(node, SNAPSHOTS_FOLDER, &call->arena)};

    call_set_result(call, snapshot_ids_message(&reply));
    return 0;
}

const struct call_handler query_calls[] = {
    {CALL_NODE_INFO, report_info},
    {CALL_NODE_RUNTIME, report_runtime},
    {CALL_NODE_WATCH, watch_sandboxes},
    {CALL_NODE_LEASE, take_grants},
    {CALL_NODE_DRAIN, drain},
    {CALL_NODE_LEAVE, leave},
    {CALL_SNAPSHOT_LIST, list_snapshots},
    {0},
};
