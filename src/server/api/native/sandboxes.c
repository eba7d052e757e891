#include "lib/policy/policy.h"
#include "protocol/api/input_json.h"
#include "protocol/reasons.h"
#include "server/api/native/bodies.h"
#include "server/api/native/handlers.h"
#include "server/api/native/paging.h"
#include "server/api/native/views.h"
#include "server/api/query.h"

#define LABEL_FILTER_LIMIT 64

int native_create(struct api_request *request, struct error *err)
{
    auto_json json_t *made = json_array();
    struct sandbox_request wanted = {0};
    struct operation_record operation = {0};

    if (native_parse_create(request->body, made, &wanted, err) < 0)
        return error_pass(err);
    int result = control_create(request->control, &request->caller, &wanted, &request->idempotency,
                                request_wait_ms(request), &operation, err);
    /* The route exists, so SPACE's create never answers 404. */
    if (result < 0 && err->code == ENOENT && *err->reason) {
        const char *field = error_is(err, REASON_VOLUME_NOT_FOUND)   ? "volume_mounts"
                            : error_is(err, REASON_SECRET_NOT_FOUND) ? "secrets"
                                                                     : "template";
        error_set_reason(err, REASON_BAD_VALUE);
        return error_wrap(err, "%s", field);
    }
    return result < 0 ? result : reply_json(request, 202, view_handle(&operation));
}

int native_act(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    struct action_request action = {.sandbox = request->sandbox.text,
                                    .kind = request->route->variant,
                                    .cold = input_flag(&input, "cold", false),
                                    .room_wait_ms = native_read_room_wait(&input),
                                    .may_recover = request->route->variant == OPERATION_START};
    struct operation_record operation = {0};

    if (input_result(&input) < 0 ||
        (action.kind == OPERATION_DELETE &&
         query_flag(&request->http->target, "force", &action.force, err) < 0) ||
        control_act(request->control, &request->caller, &action, &request->idempotency,
                    request_wait_ms(request), &operation, err) < 0)
        return error_pass(err);
    return reply_json(request, 202, view_handle(&operation));
}

int native_update(struct api_request *request, struct error *err)
{
    auto_json json_t *made = json_array();
    struct update_request update = {request->sandbox.text,
                                    .expected_tag = http_field(request->http->head, "If-Match")};
    struct operation_record operation = {0};

    if (native_parse_update(request->body, made, &update, err) < 0 ||
        control_update(request->control, &request->caller, &update, &request->idempotency,
                       request_wait_ms(request), &operation, err) < 0)
        return error_pass(err);
    return reply_json(request, 202, view_handle(&operation));
}

int native_set_timeout(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    auto_sandbox_record struct sandbox_record sandbox = {0};
    int64_t timeout_ms = input_duration(&input, "timeout");

    input_require(&input, "timeout");
    if (input_result(&input) < 0 ||
        control_set_timeout(request->control, &request->caller, request->sandbox.text, timeout_ms,
                            &request->idempotency, &sandbox, err) < 0)
        return error_pass(err);
    auto_json json_t *view = view_sandbox(&sandbox);
    return reply_json(request, 200,
                      json_pack("{s:O, s:O, s:O}", "sandbox_id", json_object_get(view, "id"),
                                "idle_timeout", json_object_get(view, "idle_timeout"), "expires_at",
                                json_object_get(view, "expires_at")));
}

int native_get_policy(struct api_request *request, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};

    if (control_get(request->control, &request->caller, request->sandbox.text, &sandbox, err) < 0)
        return error_pass(err);

    auto_free char *tag = policy_tag(sandbox.policy);
    http_add_field(request->http, "ETag", tag);
    if (!sandbox.policy)
        return error_refuse(
            err, ENOENT, REASON_POLICY_NOT_FOUND,
            "the sandbox has no network policy, so only its secrets' hosts are open");
    return reply_json(request, 200, json_incref(sandbox.policy));
}

int native_allow(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    const char *text = input_text(&input, "destination", 1, PATH_LIMIT);
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct operation_record operation = {0};
    auto_json json_t *destination = NULL, *rules = NULL;
    struct error fault;

    input_require(&input, "destination");
    if (input_result(&input) < 0 ||
        control_get(request->control, &request->caller, request->sandbox.text, &sandbox, err) < 0)
        return error_pass(err);

    auto_free char *tag = policy_tag(sandbox.policy);
    auto_json json_t *policy = sandbox.policy ? json_deep_copy(sandbox.policy)
                                              : json_pack("{ss s{ss}}", "version", "v1", "egress",
                                                          "default_action", "deny");
    if (policy_parse_destination(text, &destination, &fault) < 0 ||
        policy_amend(policy, "allow", destination, &fault) < 0 ||
        policy_compile(policy, &rules, &fault) < 0)
        return bad_value(err, "destination", "is of no use: %s", fault.text);
    if (control_update(request->control, &request->caller,
                       &(struct update_request){sandbox.id.text, NULL, true, policy, rules,
                                                .expected_tag = tag},
                       NULL, request_wait_ms(request), &operation, err) < 0)
        return error_pass(err);
    return reply_json(request, 202, view_handle(&operation));
}

int native_get_operation(struct api_request *request, struct error *err)
{
    struct operation_record operation = {0};

    if (control_get_operation(request->control, &request->caller, request->object.text,
                              request_wait_ms(request), &operation, err) < 0)
        return error_pass(err);
    return reply_json(request, 200, view_operation(&operation));
}

int native_get(struct api_request *request, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};

    if (control_get(request->control, &request->caller, request->sandbox.text, &sandbox, err) < 0)
        return error_pass(err);
    return reply_json(request, 200, view_sandbox(&sandbox));
}

static int read_filters(const struct http_target *target, struct list_query *query,
                        struct error *err)
{
    enum sandbox_state state;

    if (query_text(target, "state", &query->state, err) < 0)
        return error_pass(err);
    if (query->state && !sandbox_state_parse(query->state, &state))
        return bad_value(err, "state", "must be one such as running, paused, suspended or stopped");
    for (size_t i = 0; i < http_query_count(target, "label"); i++) {
        const char *pair = http_query_at(target, "label", i), *equals = strchr(pair, '=');

        if (!equals || i == LABEL_FILTER_LIMIT ||
            json_object_setn_new(query->labels, pair, equals - pair, json_string(equals + 1)) < 0)
            return bad_value(err, "label", "must be KEY=VALUE in UTF-8, up to %d times",
                             LABEL_FILTER_LIMIT);
    }
    return 0;
}

int native_list(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    auto_sandbox_page struct sandbox_page found = {0};
    struct page_request page;
    const char *ref;

    if (page_parse(target, "sandboxes", page_position_is_uuid, &page, err) < 0 ||
        query_text(target, "ref", &ref, err) < 0)
        return error_pass(err);
    auto_json json_t *labels = json_object();
    struct list_query query = {page.after, ref, page.limit, .labels = labels};
    if (read_filters(target, &query, err) < 0 ||
        control_list(request->control, &request->caller, &query, &found, err) < 0)
        return error_pass(err);

    json_t *items = json_array();
    for (size_t i = 0; i < found.count; i++)
        json_array_append_new(items, view_sandbox(&found.items[i]));
    return page_reply(request, &page, items,
                      found.more && found.count ? found.items[found.count - 1].id.text : NULL);
}
