#include "server/control/resources/server_info.h"

#include "server/control/cluster/liveness.h"
#include "server/control/nodes/node_client.h"

int control_ready(struct control *control, struct error *err)
{
    int64_t self_until = FOREVER;

    if (!node_links_any_up(control))
        return error_refuse(err, EAGAIN, REASON_NODE_UNAVAILABLE,
                            "the node is not up yet; try again, or see the server's log");
    if (control->cluster)
        (void)liveness_self(control->cluster, &self_until);
    if (!deadline_left(self_until))
        return error_refuse(err, EAGAIN, REASON_STORE_UNAVAILABLE,
                            "the database does not answer; try again, or see the server's log");
    return refuse_during_shutdown(control, err);
}

static void add_up(struct node_info *total, const struct node_info *node)
{
    total->pool_ready += node->pool_ready;
    total->pool_size += node->pool_size;
    total->capacity.live_sandboxes += node->capacity.live_sandboxes;
    total->capacity.max_sandboxes += node->capacity.max_sandboxes;
    total->capacity.promised_mib += node->capacity.promised_mib;
    total->capacity.max_memory_mib += node->capacity.max_memory_mib;
    total->capacity.room_mib += node->capacity.room_mib;
}

static int sum_up_nodes(struct node_links *links, struct arena *arena, struct node_info *ret,
                        struct error *err)
{
    bool has_first = false;
    scoped_lock(&links->lock);

    for (size_t i = 0; i < links->count; i++) {
        const struct node_link *link = links->items[i];

        if (link->up && has_first)
            add_up(ret, &link->info);
        else if (link->up)
            *ret = node_info_clone(&link->info, arena);
        has_first |= link->up;
    }
    return has_first ? 0
                     : error_refuse(err, EAGAIN, REASON_NODE_UNAVAILABLE,
                                    "no node answers; try again, or see `berth node ls`");
}

int control_server_info(struct control *control, struct arena *arena, struct node_info *ret,
                        struct error *err)
{
    node_client_await(control);
    if (control->cluster)
        return sum_up_nodes(control->nodes, arena, ret, err);
    return node_client_call(control, "", rpc_node_info(NULL, arena, ret), QUICK_CALL_TIMEOUT_MS,
                            err);
}
