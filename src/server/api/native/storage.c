/* Volumes, and the host's disk. */
#include "server/control/resources/storage.h"

#include "lib/image/catalog.h"
#include "protocol/api/input_json.h"
#include "server/api/native/handlers.h"
#include "server/api/native/ids.h"
#include "server/api/native/paging.h"
#include "server/api/native/views.h"
#include "server/api/query.h"
#include "server/control/resources/volumes.h"

int native_create_volume(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    const char *name = input_text(&input, "name", 1, VOLUME_MAX_NAME);
    const char *type = input_text(&input, "type", 0, SIZE_MAX);
    int64_t gib = input_integer(&input, "size_gib", 1, DISK_MAX_MIB / KIB, 0);
    int64_t mib = input_integer(&input, "size_mib", DISK_MIN_MIB, DISK_MAX_MIB, 0);
    struct operation_record operation = {0};

    if (type && !text_equal(type, "ebs"))
        input_reject_shape(&input, "type", "\"ebs\", which here means a block device on the host");
    if (!gib == !mib)
        input_reject_shape(&input, "size_gib", "given, or else size_mib, but not both");
    if (input_result(&input) < 0 ||
        control_create_volume(request->control, &request->caller, name, mib + gib * KIB,
                              &request->idempotency, &operation, err) < 0)
        return error_pass(err);
    return reply_json(request, 202, view_operation(&operation));
}

/* SPACE pages this one list in a way of its own. */
int native_list_volumes(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    auto_volume_page struct volume_page found = {0};
    struct list_query query = {0};
    struct page_request page;

    if (page_parse(target, "volumes", page_position_is_uuid, &page, err) < 0 ||
        query_text(target, "after", &query.after, err) < 0 ||
        query_text(target, "ref", &query.ref, err) < 0)
        return error_pass(err);
    if (query.after && !page_position_is_uuid(query.after))
        return bad_value(err, "after", "must be the next_after of a page of this list");
    query.limit = page.limit;
    if (control_list_volumes(request->control, &request->caller, &query, &found, err) < 0)
        return error_pass(err);

    json_t *items = json_array();
    for (size_t i = 0; i < found.count; i++)
        json_array_append_new(items, view_volume(&found.items[i]));
    return reply_json(request, 200,
                      json_pack("{s:o, s:s?}", "volumes", items, "next_after",
                                found.more ? found.items[found.count - 1].id.text : NULL));
}

int native_get_volume(struct api_request *request, struct error *err)
{
    auto_volume_record struct volume_record volume = {0};

    if (control_get_volume(request->control, &request->caller, request->object.text, &volume, err) <
        0)
        return error_pass(err);
    return reply_json(request, 200, view_volume(&volume));
}

int native_delete_volume(struct api_request *request, struct error *err)
{
    struct operation_record operation = {0};

    if (control_delete_volume(request->control, &request->caller, request->object.text,
                              &request->idempotency, &operation, err) < 0)
        return error_pass(err);
    return reply_json(request, 202, view_operation(&operation));
}

int native_storage(struct api_request *request, struct error *err)
{
    json_t *storage = NULL, *item;
    size_t index;

    if (control_storage(request->control, &request->caller, &storage, err) < 0)
        return error_pass(err);
    json_array_foreach (json_object_get(storage, "items"), index, item) {
        const char *kind = json_get_text(item, "kind", "");
        const char *prefix = text_equal(kind, "sandbox")    ? SANDBOX_PREFIX
                             : text_equal(kind, "snapshot") ? SNAPSHOT_PREFIX
                                                            : "";
        json_object_set_new(item, "id", native_id(prefix, json_get_text(item, "id", "")));
    }
    return reply_json(request, 200, storage);
}

int native_collect(struct api_request *request, struct error *err)
{
    json_t *result = NULL;

    return control_collect(request->control, &result, err) < 0 ? error_pass(err)
                                                               : reply_json(request, 200, result);
}
