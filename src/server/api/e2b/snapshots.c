/* To E2B a snapshot is a template, so its id or its name serves where a template's would. */
#include "server/control/resources/snapshots.h"

#include "server/api/e2b/shared.h"

static json_t *view_snapshot_info(const char *id, const char *name)
{
    return json_pack("{ss s[s*]}", "snapshotID", uuid_plain(id).text, "names", name);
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
    struct input input = input_of(request->body, err);
    const char *name = input_text(&input, "name", 1, SNAPSHOT_MAX_NAME);
    struct operation_record operation = {0};

    if (input_result(&input) < 0 ||
        control_snapshot(request->control, &request->caller, request->sandbox.text, name,
                         e2b_idempotency(request), E2B_WAIT_MS, &operation, err) < 0 ||
        e2b_require_success(&operation, err) < 0)
        return error_pass(err);
    return reply_json(request, 201, view_snapshot_info(operation.snapshot.text, name));
}

int e2b_list_snapshots(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    const char *of = http_query(target, "sandboxID"), *token = http_query(target, "nextToken");
    struct list_query query = {.ref = http_query(target, "name")};
    auto_snapshot_page struct snapshot_page page = {0};
    struct uuid sandbox, cursor;

    if (token && !uuid_parse(token, &cursor))
        return bad_value(err, "nextToken", "must be one that this server gave");
    if (of && !uuid_parse_plain(of, &sandbox))
        return reply_json(request, 200, json_array());
    query.after = token ? cursor.text : NULL;
    if (e2b_page_limit(request, &query.limit, err) < 0 ||
        control_list_snapshots(request->control, &request->caller, of ? sandbox.text : NULL, &query,
                               &page, err) < 0)
        return error_pass(err);

    json_t *views = json_array();
    for (const struct snapshot_record *item = page.items; item < page.items + page.count; item++) {
        if (item->kind == SNAPSHOT_MANUAL && item->state == SNAPSHOT_READY)
            json_array_append_new(views, view_snapshot_info(item->id.text, item->name));
    }
    if (page.more && page.count)
        http_add_field(request->http, "X-Next-Token", page.items[page.count - 1].id.text);
    return reply_json(request, 200, views);
}
