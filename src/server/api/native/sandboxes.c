/* Sandboxes and their operations. */
#include "server/control/resources/sandboxes.h"
#include "lib/base/utf8.h"
#include "lib/policy/policy.h"
#include "protocol/api/ids.h"
#include "server/api/native/paging.h"
#include "server/api/native/replies.h"
#include "server/api/native/routes.h"
#include "server/api/native/rules.h"
#include "server/api/native/views.h"
#include "server/api/query.h"

#define LABEL_FILTER_LIMIT 64

/* SPACE's create never answers 404, so a missing object is a fault of the field that names it. */
static int blame_field(struct error *err)
{
    if (err->code != ENOENT || !*err->reason)
        return error_pass(err);

    const char *field = error_is(err, REASON_VOLUME_NOT_FOUND)   ? "volume_mounts"
                        : error_is(err, REASON_SECRET_NOT_FOUND) ? "secrets"
                                                                 : "template";
    error_set_reason(err, REASON_BAD_VALUE);
    return error_wrap(err, "%s", field);
}

static int create_sandbox(struct api_request *request, struct error *err)
{
    struct operation_record operation = {0};
    struct create_body body = {0};

    if (request_decode(request, create_body_target(&body), err) < 0)
        return error_pass(err);

    struct sandbox_request wanted = {.template = body.template,
                                     .name = body.name,
                                     .size = body.resources.size,
                                     .env = body.env,
                                     .settings = body.settings,
                                     .room_wait_ms = body.wait_for_room_ms,
                                     .needs_unique_name = body.unique_name};
    if (native_compile_policy(body.settings.policy, &request->arena, &wanted.rules, err) < 0)
        return error_pass(err);
    if (control_create(request->control, &request->caller, &wanted, &request->idempotency,
                       request_wait_ms(request), &operation, err) < 0)
        return blame_field(err);
    return reply_handle(request, &operation);
}

/* The route's variant is an enum operation_kind. Only a wake has a body. */
static int act_on_sandbox(struct api_request *request, struct error *err)
{
    struct operation_record operation = {0};
    struct wake_body body = {0};

    if (request_decode(request, wake_body_target(&body), err) < 0)
        return error_pass(err);

    struct action_request action = {.sandbox = request->sandbox.text,
                                    .kind = request->route->variant,
                                    .cold = body.cold,
                                    .room_wait_ms = body.wait_for_room_ms,
                                    .may_recover = request->route->variant == OPERATION_START};
    if ((action.kind == OPERATION_DELETE &&
         query_flag(&request->http->target, "force", &action.force, err) < 0) ||
        control_act(request->control, &request->caller, &action, &request->idempotency,
                    request_wait_ms(request), &operation, err) < 0)
        return error_pass(err);
    return reply_handle(request, &operation);
}

static int update_sandbox(struct api_request *request, struct error *err)
{
    struct update_request update = {request->sandbox.text,
                                    .expected_tag = http_field(request->http->head, "If-Match")};
    struct sandbox_changes *changes = &update.changes;
    struct operation_record operation = {0};
    struct update_body body = {0};

    if (request_decode(request, update_body_target(&body), err) < 0)
        return error_pass(err);
    changes->settings = body.settings;
    if (!text_equal(body.network_policy.mode, INHERIT_MODE))
        changes->settings.policy = body.network_policy.policy;
    else if (native_compile_policy(body.network_policy.policy, &request->arena,
                                   &(struct rule_list){0}, err) < 0)
        return error_pass(err);
    changes->sets_policy = body.network_policy.mode != NULL;
    if (native_compile_policy(changes->settings.policy, &request->arena, &changes->rules, err) <
            0 ||
        control_update(request->control, &request->caller, &update, &request->idempotency,
                       request_wait_ms(request), &operation, err) < 0)
        return error_pass(err);
    return reply_handle(request, &operation);
}

static int set_timeout(struct api_request *request, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct timeout_body body = {0};

    if (request_decode(request, timeout_body_target(&body), err) < 0 ||
        control_set_timeout(request->control, &request->caller, request->sandbox.text,
                            body.timeout_ms, &request->idempotency, &sandbox, err) < 0)
        return error_pass(err);

    struct timeout_view view = {prefixed_id(&request->arena, SANDBOX_PREFIX, sandbox.id.text),
                                sandbox.settings.idle.timeout_ms, idle_expiry(&sandbox)};
    return reply_message(request, 200, timeout_view_message(&view));
}

static int get_policy(struct api_request *request, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};

    if (control_get(request->control, &request->caller, request->sandbox.text, &sandbox, err) < 0)
        return error_pass(err);
    http_add_field(request->http, "ETag", policy_tag(sandbox.settings.policy, &request->arena));
    if (!sandbox.settings.policy.json)
        return error_refuse(
            err, ENOENT, REASON_POLICY_NOT_FOUND,
            "the sandbox has no network policy, so only its secrets' hosts are open");
    return reply_message(request, 200, opaque_message(&sandbox.settings.policy));
}

static int add_to_policy(struct opaque present, const char *text, struct arena *arena,
                         struct sandbox_changes *ret, struct error *err)
{
    const struct network_policy *found = network_policy_of(present, arena);
    struct network_policy policy = found ? *found : CLOSED_POLICY;
    struct policy_destination destination = {0};

    if (policy_parse_destination(text, arena, &destination, err) < 0)
        return error_pass(err);
    policy_amend(&policy, RULE_ALLOW, &destination, arena);
    ret->sets_policy = true;
    ret->settings.policy.json = message_text(network_policy_message(&policy), arena);
    return policy_compile(&policy, arena, &ret->rules, err);
}

static int allow_destination(struct api_request *request, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct operation_record operation = {0};
    struct allow_body body = {0};
    struct error fault;

    if (request_decode(request, allow_body_target(&body), err) < 0 ||
        control_get(request->control, &request->caller, request->sandbox.text, &sandbox, err) < 0)
        return error_pass(err);

    struct update_request update = {
        sandbox.id.text, .expected_tag = policy_tag(sandbox.settings.policy, &request->arena)};
    if (add_to_policy(sandbox.settings.policy, body.destination, &request->arena, &update.changes,
                      &fault) < 0)
        return bad_value(err, "destination", "is of no use: %s", fault.text);
    if (control_update(request->control, &request->caller, &update, NULL, request_wait_ms(request),
                       &operation, err) < 0)
        return error_pass(err);
    return reply_handle(request, &operation);
}

static int get_operation(struct api_request *request, struct error *err)
{
    struct operation_record operation = {0};

    if (control_get_operation(request->control, &request->caller, request->object.text,
                              request_wait_ms(request), &operation, err) < 0)
        return error_pass(err);
    return reply_operation(request, 200, &operation);
}

static int get_sandbox(struct api_request *request, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};

    if (control_get(request->control, &request->caller, request->sandbox.text, &sandbox, err) < 0)
        return error_pass(err);

    struct sandbox_view view = view_sandbox(&sandbox, &request->arena);
    return reply_message(request, 200, sandbox_view_message(&view));
}

static int read_filters(const struct http_target *target, struct arena *arena,
                        struct list_query *query, struct error *err)
{
    enum sandbox_state state;

    if (query_text(target, "state", &query->state, err) < 0)
        return error_pass(err);
    if (query->state && !sandbox_state_parse(query->state, &state))
        return bad_value(err, "state", "must be one such as running, paused, suspended or stopped");
    for (size_t i = 0; i < http_query_count(target, "label"); i++) {
        const char *pair = http_query_at(target, "label", i), *equals = strchr(pair, '=');

        if (!equals || i == LABEL_FILTER_LIMIT || !text_is_utf8(pair))
            return bad_value(err, "label", "must be KEY=VALUE in UTF-8, up to %d times",
                             LABEL_FILTER_LIMIT);
        text_map_set(arena, &query->labels,
                     arena_text_of_bytes(arena, bytes_of(pair, equals - pair)), equals + 1);
    }
    return 0;
}

static int list_sandboxes(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    auto_sandbox_page struct sandbox_page found = {0};
    struct sandbox_view_page view = {0};
    struct page_request page;
    const char *ref;

    if (page_parse(target, "sandboxes", page_position_is_uuid, &page, err) < 0 ||
        query_text(target, "ref", &ref, err) < 0)
        return error_pass(err);

    struct list_query query = {page.after, ref, page.limit};
    if (read_filters(target, &request->arena, &query, err) < 0 ||
        control_list(request->control, &request->caller, &query, &found, err) < 0)
        return error_pass(err);
    FOR_EACH (sandbox, found)
        LIST_ADD(&request->arena, &view.data, view_sandbox(sandbox, &request->arena));
    if (found.more && found.count)
        view.next_cursor =
            page_cursor(&page, found.items[found.count - 1].id.text, &request->arena);
    return reply_message(request, 200, sandbox_view_page_message(&view));
}

const struct route native_sandbox_routes[] = {
    {"POST", "/v1/sandboxes", create_sandbox, KEY | BODY},
    {"GET", "/v1/sandboxes", list_sandboxes, .rights = FOR_SANDBOX},
    {"GET", SANDBOX, get_sandbox, .rights = FOR_SANDBOX},
    {"DELETE", SANDBOX, act_on_sandbox, KEY, .variant = OPERATION_DELETE},
    {"POST", SANDBOX ":pause", act_on_sandbox, KEY, .variant = OPERATION_PAUSE,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":resume", act_on_sandbox, KEY, .variant = OPERATION_RESUME,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":suspend", act_on_sandbox, KEY, .variant = OPERATION_SUSPEND,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":wake", act_on_sandbox, KEY | LOOSE_BODY, .variant = OPERATION_WAKE,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":stop", act_on_sandbox, KEY, .variant = OPERATION_STOP,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":start", act_on_sandbox, KEY, .variant = OPERATION_START,
     .rights = FOR_SANDBOX},
    {"POST", SANDBOX ":kill", act_on_sandbox, KEY, .variant = OPERATION_KILL},
    {"POST", SANDBOX ":restore", act_on_sandbox, KEY, .variant = OPERATION_RESTORE},
    {"PATCH", SANDBOX, update_sandbox, KEY | BODY},
    {"POST", SANDBOX ":set_timeout", set_timeout, KEY | BODY},
    {"GET", SANDBOX "/network-policy", get_policy, .rights = FOR_SANDBOX},
    {"POST", SANDBOX "/network-policy:allow", allow_destination, BODY},
    {"GET", "/v1/operations/{operation_id}", get_operation, .rights = FOR_SANDBOX},
    {NULL},
};
