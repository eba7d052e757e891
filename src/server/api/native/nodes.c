/* The nodes of a cluster. */
#include "server/control/resources/nodes.h"
#include "protocol/api/admin.h"
#include "server/api/native/replies.h"
#include "server/api/native/routes.h"

static struct node_view view_node(const struct node_summary *node)
{
    const struct node_info *info = node->info;
    struct node_view view = {
        .sandboxes = node->holdings.sandboxes,
        .unsafe = node->holdings.unsafe,
        .pinned = node->holdings.pinned,
        .volumes = node->holdings.volumes,
        .id = node->row.id.text,
        .name = node->row.name,
        .status = node_status_name(node->row.status),
        .draining = node->row.draining,
        .status_since_ms = node->row.changed_at_ms,
    };

    if (!info)
        return view;
    view.vmm = info->vmm;
    view.accel = info->accel;
    view.host_class = info->host_class;
    view.live_sandboxes = some_integer(info->capacity.live_sandboxes);
    view.pool_ready = some_integer(info->pool_ready);
    view.promised_mib = some_integer(info->capacity.promised_mib);
    view.max_memory_mib = some_integer(info->capacity.max_memory_mib);
    view.room_mib = some_integer(info->capacity.room_mib);
    return view;
}

/* Replies with the node that the path names, or else with all. */
static int list_nodes(struct api_request *request, struct error *err)
{
    const char *id = *request->object.text ? request->object.text : NULL;
    struct node_summary_list nodes = {0};
    struct node_view_page view = {0};

    if (control_list_nodes(request->control, id, &request->arena, &nodes, err) < 0)
        return error_pass(err);
    FOR_EACH (node, nodes)
        LIST_ADD(&request->arena, &view.data, view_node(node));
    return reply_message(request, 200,
                         id ? node_view_message(view.data.items) : node_view_page_message(&view));
}

/* The route's variant says whether the node begins to drain, or stops. */
static int drain_node(struct api_request *request, struct error *err)
{
    if (control_drain_node(request->control, request->object.text, request->route->variant, err) <
        0)
        return error_pass(err);
    return list_nodes(request, err);
}

static int forget_node(struct api_request *request, struct error *err)
{
    if (control_forget_node(request->control, request->object.text, err) < 0)
        return error_pass(err);
    return reply_ok(request);
}

const struct route native_node_routes[] = {
    {"GET", "/v1/nodes", list_nodes, .rights = FOR_OPERATOR},
    {"GET", NODE, list_nodes, .rights = FOR_OPERATOR},
    {"POST", NODE ":drain", drain_node, .variant = true, .rights = FOR_OPERATOR},
    {"POST", NODE ":resume", drain_node, .rights = FOR_OPERATOR},
    {"DELETE", NODE, forget_node, .rights = FOR_OPERATOR},
    {NULL},
};
