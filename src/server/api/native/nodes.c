/* The nodes of a cluster. */
#include "server/control/resources/nodes.h"

#include "server/api/native/handlers.h"
#include "server/api/native/views.h"

static void view_node(json_t *node)
{
    static const char *const shown[] = {
        "vmm",        "accel",        "host_class",     "live_sandboxes",
        "pool_ready", "promised_mib", "max_memory_mib", "room_mib"};
    auto_json json_t *info = json_incref(json_object_get(node, "info"));

    for (size_t i = 0; i < COUNT_OF(shown); i++) {
        json_t *value = json_object_get(info, shown[i]);
        json_object_set(node, shown[i], value ? value : json_null());
    }
    json_object_set_new(node, "status_since",
                        view_time(json_get_integer(node, "changed_at_ms", 0)));
    (void)json_object_del(node, "changed_at_ms");
    (void)json_object_del(node, "info");
}

int native_list_nodes(struct api_request *request, struct error *err)
{
    const char *id = *request->object.text ? request->object.text : NULL;
    auto_json json_t *nodes = NULL;

    if (control_list_nodes(request->control, id, &nodes, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(nodes); i++)
        view_node(json_array_get(nodes, i));
    return reply_json(request, 200,
                      id ? json_incref(json_array_get(nodes, 0))
                         : json_pack("{sO sn}", "data", nodes, "next_cursor"));
}

int native_drain_node(struct api_request *request, struct error *err)
{
    return control_drain_node(request->control, request->object.text, request->route->variant,
                              err) < 0
               ? error_pass(err)
               : native_list_nodes(request, err);
}

int native_forget_node(struct api_request *request, struct error *err)
{
    return control_forget_node(request->control, request->object.text, err) < 0
               ? error_pass(err)
               : native_health(request, err);
}
