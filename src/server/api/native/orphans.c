/* What a cluster holds and its database does not name. */
#include "server/control/resources/orphans.h"

#include "server/api/native/handlers.h"
#include "server/api/native/ids.h"
#include "server/api/native/views.h"

static json_t *view_orphan(const json_t *orphan)
{
    const char *sandbox = json_get_text(orphan, "sandbox", NULL);

    return json_pack("{sO sO so? sO? sO? sO? sO? so}", "id", json_object_get(orphan, "id"), "kind",
                     json_object_get(orphan, "kind"), "sandbox_id",
                     sandbox ? native_id(SANDBOX_PREFIX, sandbox) : NULL, "project",
                     json_object_get(orphan, "project"), "name", json_object_get(orphan, "name"),
                     "node_id", json_object_get(orphan, "node"), "size_bytes",
                     json_object_get(orphan, "size_bytes"), "created_at",
                     view_time(json_get_integer(orphan, "created_at_ms", 0)));
}

int native_list_orphans(struct api_request *request, struct error *err)
{
    auto_json json_t *orphans = NULL;

    if (control_list_orphans(request->control, &orphans, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(orphans); i++)
        json_array_set_new(orphans, i, view_orphan(json_array_get(orphans, i)));
    return reply_json(request, 200, json_pack("{sO sn}", "data", orphans, "next_cursor"));
}

int native_restore_orphan(struct api_request *request, struct error *err)
{
    return control_restore_orphan(request->control, &request->caller, request->object.text, err) < 0
               ? error_pass(err)
               : native_health(request, err);
}

int native_delete_orphan(struct api_request *request, struct error *err)
{
    return control_delete_orphan(request->control, request->object.text, err) < 0
               ? error_pass(err)
               : native_health(request, err);
}
