/* Snapshots, and the rollbacks and forks that start from them. */
#include "protocol/api/snapshots.h"
#include "protocol/api/ids.h"
#include "server/api/native/paging.h"
#include "server/api/native/replies.h"
#include "server/api/native/routes.h"
#include "server/api/native/rules.h"
#include "server/api/native/views.h"
#include "server/api/query.h"
#include "server/control/resources/snapshots.h"

static const char *sandbox_in_path(const struct api_request *request)
{
    return *request->sandbox.text ? request->sandbox.text : NULL;
}

static struct snapshot_view view_snapshot(const struct snapshot_record *snapshot,
                                          struct arena *arena)
{
    return (struct snapshot_view){
        .id = prefixed_id(arena, SNAPSHOT_PREFIX, snapshot->id.text),
        .sandbox_id = prefixed_id(arena, SANDBOX_PREFIX, snapshot->sandbox.text),
        .snapshot_type = "full",
        .state = snapshot_state_name(snapshot->state),
        .label = snapshot->name,
        .retention_tier = snapshot_kind_name(snapshot->kind),
        .size_bytes = snapshot->size_bytes,
        .resources = {snapshot->effective},
        .template = snapshot->template,
        .template_digest = snapshot->template_digest,
        .stored_in = snapshot->copied_at_ms ? "bucket" : "node",
        .failure_reason = snapshot->failure,
        .created_at_ms = snapshot->created_at_ms,
    };
}

static int take_snapshot(struct api_request *request, struct error *err)
{
    struct operation_record operation = {0};
    struct checkpoint_body body = {0};

    if (request_decode(request, checkpoint_body_target(&body), err) < 0 ||
        control_snapshot(request->control, &request->caller, request->sandbox.text, body.name,
                         &request->idempotency, request_wait_ms(request), &operation, err) < 0)
        return error_pass(err);
    return reply_handle(request, &operation);
}

static int schedule(struct api_request *request, const struct snapshot_schedule *wanted,
                    struct error *err)
{
    struct operation_record operation = {0};

    if (control_schedule_snapshots(request->control, &request->caller, request->sandbox.text,
                                   wanted, &request->idempotency, request_wait_ms(request),
                                   &operation, err) < 0)
        return error_pass(err);
    return reply_handle(request, &operation);
}

static int enable_snapshots(struct api_request *request, struct error *err)
{
    struct schedule_body body = {0};

    if (request_decode(request, schedule_body_target(&body), err) < 0)
        return error_pass(err);
    return schedule(request, &(struct snapshot_schedule){body.interval_ms, body.keep}, err);
}

static int disable_snapshots(struct api_request *request, struct error *err)
{
    return schedule(request, NULL, err);
}

static int roll_back(struct api_request *request, struct error *err)
{
    struct operation_record operation = {0};
    struct rollback_body body = {0};

    if (request_decode(request, rollback_body_target(&body), err) < 0)
        return error_pass(err);

    struct rollback_request rollback = {request->sandbox.text, body.snapshot_name,
                                        .stay_suspended = !flag_or(body.auto_restart, true)};
    if (control_rollback(request->control, &request->caller, &rollback, &request->idempotency,
                         request_wait_ms(request), &operation, err) < 0)
        return error_pass(err);
    return reply_handle(request, &operation);
}

static int fork_source(struct api_request *request, struct error *err)
{
    auto_fork_result struct fork_result result = {0};
    struct fork_body body = {0};

    if (request_decode(request, fork_body_target(&body), err) < 0)
        return error_pass(err);

    struct fork_request fork = {.sandbox = sandbox_in_path(request),
                                .snapshot = request->object.text,
                                .count = body.count,
                                .name = body.name,
                                .env = body.env,
                                .settings = body.settings,
                                .sets_policy = body.network_closed || body.settings.policy.json,
                                .room_wait_ms = body.wait_for_room_ms,
                                .needs_unique_name = body.unique_name};
    if (native_compile_policy(body.settings.policy, &request->arena, &fork.rules, err) < 0 ||
        control_fork(request->control, &request->caller, &fork, &request->idempotency,
                     request_wait_ms(request), &result, err) < 0)
        return error_pass(err);

    struct fork_view view = {prefixed_id(&request->arena, SNAPSHOT_PREFIX, result.snapshot.text)};
    for (size_t i = 0; i < result.count; i++)
        LIST_ADD(&request->arena, &view.children,
                 view_handle(&result.children[i], &request->arena));
    return reply_message(request, 202, fork_view_message(&view));
}

static int list_snapshots(struct api_request *request, struct error *err)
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

    struct snapshot_view_page view = {0};
    FOR_EACH (snapshot, found)
        LIST_ADD(&request->arena, &view.data, view_snapshot(snapshot, &request->arena));
    if (found.more)
        view.next_cursor =
            page_cursor(&page, found.items[found.count - 1].id.text, &request->arena);
    return reply_message(request, 200, snapshot_view_page_message(&view));
}

static int get_snapshot(struct api_request *request, struct error *err)
{
    auto_snapshot_record struct snapshot_record snapshot = {0};

    if (control_get_snapshot(request->control, &request->caller, request->object.text, &snapshot,
                             err) < 0)
        return error_pass(err);
    if (sandbox_in_path(request) && !text_equal(snapshot.sandbox.text, request->sandbox.text))
        return error_refuse(err, ENOENT, REASON_SNAPSHOT_NOT_FOUND,
                            "the snapshot is of another sandbox");

    struct snapshot_view view = view_snapshot(&snapshot, &request->arena);
    return reply_message(request, 200, snapshot_view_message(&view));
}

static int delete_snapshot(struct api_request *request, struct error *err)
{
    if (control_delete_snapshot(request->control, &request->caller, request->object.text,
                                &request->idempotency, err) < 0)
        return error_pass(err);
    return reply_ok(request);
}

const struct route native_snapshot_routes[] = {
    {"POST", SANDBOX ":checkpoint", take_snapshot, KEY | LOOSE_BODY},
    {"POST", SANDBOX ":enable_snapshots", enable_snapshots, KEY | LOOSE_BODY},
    {"POST", SANDBOX ":disable_snapshots", disable_snapshots, KEY},
    {"POST", SANDBOX ":rollback", roll_back, KEY | BODY},
    {"POST", SANDBOX ":fork", fork_source, KEY | OPTIONAL_BODY},
    {"GET", SANDBOX "/snapshots", list_snapshots},
    {"GET", SANDBOX "/snapshots/{snapshot_id}", get_snapshot},
    {"GET", "/v1/snapshots", list_snapshots},
    {"GET", SNAPSHOT, get_snapshot},
    {"DELETE", SNAPSHOT, delete_snapshot, KEY},
    {"POST", SNAPSHOT ":fork", fork_source, KEY | OPTIONAL_BODY},
    {NULL},
};
