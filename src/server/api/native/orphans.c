/* What a cluster holds and its database does not name. */
#include "server/control/resources/orphans.h"
#include "protocol/api/admin.h"
#include "protocol/api/ids.h"
#include "server/api/native/replies.h"
#include "server/api/native/routes.h"

static struct orphan_view view_orphan(const struct orphan *orphan, struct arena *arena)
{
    return (struct orphan_view){
        .id = orphan->id.text,
        .kind = orphan_kind_name(orphan->kind),
        .sandbox_id = prefixed_id(arena, SANDBOX_PREFIX, orphan->sandbox.text),
        .project = orphan->project,
        .name = orphan->name,
        .node_id = orphan->node.text,
        .size_bytes = orphan->size_bytes,
        .created_at_ms = orphan->created_at_ms,
    };
}

static int list_orphans(struct api_request *request, struct error *err)
{
    struct orphan_view_page view = {0};
    struct orphan_list orphans = {0};

    if (control_list_orphans(request->control, &request->arena, &orphans, err) < 0)
        return error_pass(err);
    FOR_EACH (orphan, orphans)
        LIST_ADD(&request->arena, &view.data, view_orphan(orphan, &request->arena));
    return reply_message(request, 200, orphan_view_page_message(&view));
}

static int restore_orphan(struct api_request *request, struct error *err)
{
    if (control_restore_orphan(request->control, &request->caller, request->object.text, err) < 0)
        return error_pass(err);
    return reply_ok(request);
}

static int delete_orphan(struct api_request *request, struct error *err)
{
    if (control_delete_orphan(request->control, request->object.text, err) < 0)
        return error_pass(err);
    return reply_ok(request);
}

const struct route native_orphan_routes[] = {
    {"GET", "/v1/orphans", list_orphans, .rights = FOR_OPERATOR},
    {"POST", "/v1/orphans/{orphan_id}:restore", restore_orphan, .rights = FOR_OPERATOR},
    {"DELETE", "/v1/orphans/{orphan_id}", delete_orphan, .rights = FOR_OPERATOR},
    {NULL},
};
