/* Calls about the node as a whole. */
#include <limits.h>
#include <poll.h>

#include "lib/vmm/protections.h"
#include "node/calls.h"
#include "node/pool/capacity.h"
#include "node/pool/pool.h"
#include "node/pool/vmm_choice.h"
#include "node/remote/heartbeat.h"
#include "node/remote/remote.h"
#include "node/sandbox/node_lease.h"

#define LEAVE_GLANCE_MS 20
#define HANG_UP_CHECK_MS 10000

static json_t *describe(const struct node *node)
{
    auto_json json_t *engine = vmm_choice_current(node);
    json_t *info = json_pack("{s:s, s:s, s:s, s:i, s:I}", "vmm", json_get_text(engine, "vmm", ""),
                             "accel", json_get_text(engine, "accel", ""), "vmm_version",
                             json_get_text(engine, "version", ""), "pool_ready", pool_ready_count(),
                             "pool_size", (json_int_t)node->config->pool);
    char host[HOST_NAME_MAX + 1] = "";

    (void)gethostname(host, sizeof(host) - 1);
    json_object_set_new(info, "node", json_string(node->id.text));
    json_object_set_new(info, "run", json_string(node->run.text));
    json_object_set_new(
        info, "name",
        json_from_bytes(bytes_of_text(node->config->node_name ? node->config->node_name : host)));
    capacity_describe(node, info);
    node_lease_describe(info);
    remote_describe(node, engine, info);
    return info;
}

static int report_info(void *node, struct call *call, struct error *err)
{
    call->result = describe(node);
    return 0;
}

/* For berth doctor, which has another cgroup and perhaps other rights than the server. */
static int report_runtime(void *node, struct call *call, struct error *err)
{
    call->result =
        json_pack("{so so}", "engine", vmm_choice_current(node), "protections", vmm_protections());
    return 0;
}

/* Further grants follow on the same connection, and each is answered like the first. */
static int take_leases(void *node, struct call *call, struct error *err)
{
    auto_json json_t *grant = json_incref(call->request);

    call->replied = true;
    do {
        auto_json json_t *info = node_lease_extend(grant, err) < 0 ? NULL : describe(node);

        if (!info)
            return error_pass(err);
        json_object_set_new(
            info, "heartbeat",
            json_integer(heartbeat_raise(node, json_get_integer(grant, "heartbeat", 0))));
        if (json_object_get(grant, "store_every_ms"))
            heartbeat_store_later(node, json_get_integer(grant, "store_every_ms", 0));
        if (channel_reply(call->fd, info, err) < 0)
            return error_pass(err);
        json_decref(take_pointer(grant));
    } while (channel_receive_json(call->fd, &grant, FOREVER, err) >= 0);
    return 0;
}

static int watch_sandboxes(void *context, struct call *call, struct error *err)
{
    int64_t revision = 0;

    call->result = json_pack("{s:o}", "sandboxes", sandbox_changes_since(&revision, 0));
    remote_add_stored_keys(context, json_object_get(call->result, "sandboxes"));
    if (call_reply(call, err) < 0)
        return error_pass(err);
    while (io_wait(call->fd, POLLIN, deadline_after(0)) == -ETIMEDOUT) {
        auto_json json_t *changes = sandbox_changes_since(&revision, HANG_UP_CHECK_MS);
        for (size_t i = 0; i < json_array_size(changes); i++) {
            if (channel_send_json(call->fd, json_array_get(changes, i), FOREVER, err) < 0)
                return error_pass(err);
        }
    }
    return 0;
}

static int drain(void *context, struct call *call, struct error *err)
{
    pool_drain(context);
    return 0;
}

/* One that fails does not keep the others from being saved. */
static int suspend_all(struct node *node, struct error *err)
{
    auto_json json_t *live = sandbox_live_ids();
    int result = 0;
    struct uuid id;

    for (size_t i = 0; i < json_array_size(live); i++) {
        struct error failure;

        if (uuid_parse(json_string_value(json_array_get(live, i)), &id) &&
            sandbox_evict(node, &id, EVICTED_BY_SHUTDOWN, &failure) < 0) {
            *err = failure;
            result = error_wrap(err, "suspend sandbox %s", id.text);
        }
    }
    return result;
}

/* It goes round again for VMs that were still starting. */
static int leave(void *node, struct call *call, struct error *err)
{
    pool_drain(node);
    for (; capacity_close(); clock_sleep_ms(LEAVE_GLANCE_MS)) {
        if (suspend_all(node, err) < 0)
            return error_pass(err);
    }
    return 0;
}

json_t *folder_ids(const struct node *node, const char *folder)
{
    auto_dir DIR *listing = folder_list(node->dir, folder);
    json_t *ids = json_array();
    struct uuid id;

    for (const char *name; (name = folder_next(listing));) {
        if (uuid_parse(name, &id))
            json_array_append_new(ids, json_string(id.text));
    }
    return ids;
}

static int list_snapshots(void *node, struct call *call, struct error *err)
{
    call->result = json_pack("{s:o}", "snapshots", folder_ids(node, SNAPSHOTS_FOLDER));
    return 0;
}

const struct call_handler query_calls[] = {
    {CALL_NODE_INFO, report_info},
    {CALL_NODE_RUNTIME, report_runtime},
    {CALL_NODE_WATCH, watch_sandboxes},
    {CALL_NODE_LEASE, take_leases},
    {CALL_NODE_DRAIN, drain},
    {CALL_NODE_LEAVE, leave},
    {CALL_SNAPSHOT_LIST, list_snapshots},
    {0},
};
