/* Volumes, and the hosts' disks. */
#include "server/control/resources/storage.h"
#include "protocol/api/admin.h"
#include "protocol/api/ids.h"
#include "protocol/api/volumes.h"
#include "server/api/native/paging.h"
#include "server/api/native/replies.h"
#include "server/api/native/routes.h"
#include "server/api/query.h"
#include "server/control/resources/volumes.h"

static struct volume_view view_volume(const struct volume_record *volume, struct arena *arena)
{
    struct volume_view view = {
        .id = volume->id.text,
        .name = volume->name,
        .type = "ebs",
        .state = volume_state_name(volume->state),
        .size_gib = (volume->size_mib + KIB - 1) / KIB,
        .size_mib = volume->size_mib,
        .node_id = volume->node.text,
        .created_at_ms = volume->created_at_ms,
        .updated_at_ms = volume->updated_at_ms,
    };

    FOR_EACH (holder, volume->holders)
        LIST_ADD(arena, &view.mounts,
                 {prefixed_id(arena, SANDBOX_PREFIX, holder->sandbox.text), holder->mount,
                  mount_permissions(holder->read_only)});
    return view;
}

static int create_volume(struct api_request *request, struct error *err)
{
    struct operation_record operation = {0};
    struct volume_body body = {0};

    if (request_decode(request, volume_body_target(&body), err) < 0 ||
        control_create_volume(request->control, &request->caller, body.name,
                              body.size_mib + body.size_gib * KIB, &request->idempotency,
                              &operation, err) < 0)
        return error_pass(err);
    return reply_operation(request, 202, &operation);
}

/* SPACE pages this one list in a way of its own. */
static int list_volumes(struct api_request *request, struct error *err)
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

    struct volume_view_page view = {.next_after =
                                        found.more ? found.items[found.count - 1].id.text : NULL};
    FOR_EACH (volume, found)
        LIST_ADD(&request->arena, &view.volumes, view_volume(volume, &request->arena));
    return reply_message(request, 200, volume_view_page_message(&view));
}

static int get_volume(struct api_request *request, struct error *err)
{
    auto_volume_record struct volume_record volume = {0};

    if (control_get_volume(request->control, &request->caller, request->object.text, &volume, err) <
        0)
        return error_pass(err);

    struct volume_view view = view_volume(&volume, &request->arena);
    return reply_message(request, 200, volume_view_message(&view));
}

static int delete_volume(struct api_request *request, struct error *err)
{
    struct operation_record operation = {0};

    if (control_delete_volume(request->control, &request->caller, request->object.text,
                              &request->idempotency, &operation, err) < 0)
        return error_pass(err);
    return reply_operation(request, 202, &operation);
}

static struct storage_item_view view_item(const struct stored_item *item, struct arena *arena)
{
    const struct node_storage_item *usage = &item->usage;
    const char *prefix = text_equal(usage->kind, "sandbox")    ? SANDBOX_PREFIX
                         : text_equal(usage->kind, "snapshot") ? SNAPSHOT_PREFIX
                                                               : "";

    return (struct storage_item_view){usage->kind,  prefixed_id(arena, prefix, usage->id),
                                      usage->bytes, usage->exclusive_bytes,
                                      item->name,   item->node.text};
}

static int get_storage(struct api_request *request, struct error *err)
{
    struct storage_summary storage = {0};
    const struct node_filesystem *disk = &storage.filesystem;

    if (control_storage(request->control, &request->caller, &request->arena, &storage, err) < 0)
        return error_pass(err);

    struct storage_view view = {{disk->type, disk->reflinks, disk->total_bytes, disk->free_bytes}};
    FOR_EACH (item, storage.items)
        LIST_ADD(&request->arena, &view.items, view_item(item, &request->arena));
    return reply_message(request, 200, storage_view_message(&view));
}

static int collect_garbage(struct api_request *request, struct error *err)
{
    struct freed_view view = {0};

    if (control_collect(request->control, &view.freed_bytes, err) < 0)
        return error_pass(err);
    return reply_message(request, 200, freed_view_message(&view));
}

const struct route native_storage_routes[] = {
    {"POST", "/v1/volumes", create_volume, KEY | BODY},
    {"GET", "/v1/volumes", list_volumes},
    {"GET", VOLUME, get_volume},
    {"DELETE", VOLUME, delete_volume, KEY},
    {"GET", "/v1/storage", get_storage, .rights = FOR_OPERATOR},
    {"POST", "/v1/storage:collect", collect_garbage, .rights = FOR_OPERATOR},
    {NULL},
};
