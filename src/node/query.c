/* Calls about the node as a whole. */
#include <poll.h>

#include "node/calls.h"
#include "node/capacity.h"
#include "node/lease.h"
#include "node/pool.h"
#include "node/shared.h"

#define WATCHER_CHECK_MS 10000

static int report_info(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;

    call->result =
        json_pack("{s:s, s:s, s:s, s:i, s:I}", "vmm", json_get_text(node->engine, "vmm", ""),
                  "accel", json_get_text(node->engine, "accel", ""), "vmm_version",
                  json_get_text(node->engine, "version", ""), "pool_ready", pool_ready_count(),
                  "pool_size", (json_int_t)node->config->pool);
    capacity_describe(node->config, call->result);
    json_object_set_new(call->result, "node", json_string(node->id.text));
    lease_describe(call->result);
    shared_describe(node, call->result);
    return 0;
}

static int watch_sandboxes(void *context, struct call *call, struct error *err)
{
    int64_t revision = 0;

    call->result = json_pack("{s:o}", "sandboxes", sandbox_changes_since(&revision, 0));
    if (call_reply(call, err) < 0)
        return error_pass(err);
    while (io_wait(call->fd, POLLIN, deadline_after(0)) == -ETIMEDOUT) {
        auto_json json_t *changes = sandbox_changes_since(&revision, WATCHER_CHECK_MS);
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
    {"node.info", report_info},
    {"node.watch", watch_sandboxes},
    {"node.drain", drain},
    {"snapshot.list", list_snapshots},
    {NULL},
};
