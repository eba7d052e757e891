#include "server/api/e2b/snapshots.h"

#include "protocol/e2b/sandbox_views.h"
#include "server/control/resources/snapshots.h"

/* name may be NULL. */
static struct e2b_snapshot_view view_snapshot(const char *id, const char *name, struct arena *arena)
{
    struct e2b_snapshot_view view = {arena_text(arena, uuid_plain(id).text)};

    if (name)
        text_list_add(arena, &view.names, name);
    return view;
}

int e2b_find_snapshot(struct api_request *request, const char *reference, struct uuid *ret,
                      struct error *err)
{
    auto_snapshot_page struct snapshot_page page = {0};
    bool is_id = uuid_parse_plain(reference, ret);

    if (control_list_snapshots(
            request->control, &request->caller, NULL,
            &(struct list_query){.ref = is_id ? ret->text : reference, .limit = E2B_PAGE_LIMIT},
            &page, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < page.count; i++) {
        if (is_id || text_equal(page.items[i].name, reference)) {
            *ret = page.items[i].id;
            return 1;
        }
    }
    return 0;
}

int e2b_snapshot(struct api_request *request, struct error *err)
{
    struct e2b_snapshot_body body = {0};
    struct operation_record operation = {0};

    if (request_decode(request, e2b_snapshot_body_target(&body), err) < 0 ||
        control_snapshot(request->control, &request->caller, request->sandbox.text, body.name,
                         e2b_idempotency(request), E2B_WAIT_MS, &operation, err) < 0 ||
        e2b_require_success(&operation, err) < 0)
        return error_pass(err);

    struct e2b_snapshot_view view =
        view_snapshot(operation.snapshot.text, body.name, &request->arena);
    return reply_message(request, 201, e2b_snapshot_view_message(&view));
}

int e2b_list_snapshots(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    const char *of = http_query(target, "sandboxID"), *token = http_query(target, "nextToken");
    struct list_query query = {.ref = http_query(target, "name")};
    auto_snapshot_page struct snapshot_page page = {0};
    struct e2b_snapshot_list views = {0};
    struct uuid sandbox, cursor;

    if (token && !uuid_parse(token, &cursor))
        return bad_value(err, "nextToken", "must be one that this server gave");
    if (of && !uuid_parse_plain(of, &sandbox))
        return reply_message(request, 200, e2b_snapshot_list_message(&views));
    query.after = token ? cursor.text : NULL;
    if (e2b_page_limit(request, &query.limit, err) < 0 ||
        control_list_snapshots(request->control, &request->caller, of ? sandbox.text : NULL, &query,
                               &page, err) < 0)
        return error_pass(err);
    for (const struct snapshot_record *item = page.items; item < page.items + page.count; item++) {
        if (item->kind == SNAPSHOT_MANUAL && item->state == SNAPSHOT_READY)
            LIST_ADD(&request->arena, &views,
                     view_snapshot(item->id.text, item->name, &request->arena));
    }
    if (page.more && page.count)
        http_add_field(request->http, "X-Next-Token", page.items[page.count - 1].id.text);
    return reply_message(request, 200, e2b_snapshot_list_message(&views));
}
