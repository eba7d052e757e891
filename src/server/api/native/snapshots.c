#include "protocol/api/input_json.h"
#include "protocol/reasons.h"
#include "server/api/native/bodies.h"
#include "server/api/native/handlers.h"
#include "server/api/native/ids.h"
#include "server/api/native/paging.h"
#include "server/api/native/views.h"
#include "server/api/query.h"

static const char *sandbox_in_path(const struct api_request *request)
{
    return *request->sandbox.text ? request->sandbox.text : NULL;
}

int native_checkpoint(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    const char *name = input_text(&input, "name", 1, SNAPSHOT_MAX_NAME);
    struct operation_record operation = {0};

    if (input_result(&input) < 0 ||
        control_snapshot(request->control, &request->caller, request->sandbox.text, name,
                         &request->idempotency, request_wait_ms(request), &operation, err) < 0)
        return error_pass(err);
    return reply_json(request, 202, view_handle(&operation));
}

static int schedule(struct api_request *request, const struct snapshot_schedule *wanted,
                    struct error *err)
{
    struct operation_record operation = {0};

    if (control_schedule_snapshots(request->control, &request->caller, request->sandbox.text,
                                   wanted, &request->idempotency, request_wait_ms(request),
                                   &operation, err) < 0)
        return error_pass(err);
    return reply_json(request, 202, view_handle(&operation));
}

int native_enable_snapshots(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    struct snapshot_schedule wanted = {input_duration(&input, "interval"),
                                       input_integer(&input, "keep", 1, SCHEDULE_MAX_KEEP, 0)};

    return input_result(&input) < 0 ? error_pass(err) : schedule(request, &wanted, err);
}

int native_disable_snapshots(struct api_request *request, struct error *err)
{
    return schedule(request, NULL, err);
}

int native_rollback(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    struct rollback_request rollback = {request->sandbox.text,
                                        input_text(&input, "snapshot_name", 1, SNAPSHOT_MAX_NAME),
                                        !input_flag(&input, "auto_restart", true)};
    struct operation_record operation = {0};

    input_require(&input, "snapshot_name");
    if (input_result(&input) < 0 ||
        control_rollback(request->control, &request->caller, &rollback, &request->idempotency,
                         request_wait_ms(request), &operation, err) < 0)
        return error_pass(err);
    return reply_json(request, 202, view_handle(&operation));
}

int native_fork(struct api_request *request, struct error *err)
{
    struct fork_request fork = {sandbox_in_path(request), request->object.text};
    auto_json json_t *made = json_array();
    auto_fork_result struct fork_result result = {0};

    if (native_parse_fork(request->body, made, &fork, err) < 0 ||
        control_fork(request->control, &request->caller, &fork, &request->idempotency,
                     request_wait_ms(request), &result, err) < 0)
        return error_pass(err);

    json_t *children = json_array();
    for (size_t i = 0; i < result.count; i++)
        json_array_append_new(children, view_handle(&result.children[i]));
    return reply_json(request, 202,
                      json_pack("{s:o, s:o}", "snapshot_id",
                                native_id(SNAPSHOT_PREFIX, result.snapshot.text), "children",
                                children));
}

int native_list_snapshots(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    auto_snapshot_page struct snapshot_page found = {0};
    struct page_request page;
    const char *ref;

    if (page_parse(target, "snapshots", page_position_is_uuid, &page, err) < 0 ||
        query_text(target, "ref", &ref, err) < 0 ||
        control_list_snapshots(request->control, &request->caller, sandbox_in_path(request),
                               &(struct list_query){page.after, ref, page.limit}, &found, err) < 0)
        return error_pass(err);

    json_t *items = json_array();
    for (size_t i = 0; i < found.count; i++)
        json_array_append_new(items, view_snapshot(&found.items[i]));
    return page_reply(request, &page, items,
                      found.more ? found.items[found.count - 1].id.text : NULL);
}

int native_get_snapshot(struct api_request *request, struct error *err)
{
    auto_snapshot_record struct snapshot_record snapshot = {0};

    if (control_get_snapshot(request->control, &request->caller, request->object.text, &snapshot,
                             err) < 0)
        return error_pass(err);
    if (sandbox_in_path(request) && !text_equal(snapshot.sandbox.text, request->sandbox.text))
        return error_refuse(err, ENOENT, REASON_SNAPSHOT_NOT_FOUND,
                            "the snapshot is of another sandbox");
    return reply_json(request, 200, view_snapshot(&snapshot));
}

int native_delete_snapshot(struct api_request *request, struct error *err)
{
    if (control_delete_snapshot(request->control, &request->caller, request->object.text,
                                &request->idempotency, err) < 0)
        return error_pass(err);
    return reply_json(request, 200, json_pack("{s:b}", "ok", true));
}
