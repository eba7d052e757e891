/* Projects and tokens, which only the operator sees. */
#include "protocol/api/input_json.h"
#include "server/api/active_requests.h"
#include "server/api/native/handlers.h"
#include "server/api/native/ids.h"
#include "server/api/native/views.h"

static int reply_ok(struct api_request *request)
{
    return reply_json(request, 200, json_pack("{sb}", "ok", true));
}

static int reply_list(struct api_request *request, json_t *items)
{
    return reply_json(request, 200, json_pack("{so sn}", "data", items, "next_cursor"));
}

int native_list_projects(struct api_request *request, struct error *err)
{
    json_t *projects = NULL;

    if (control_list_projects(request->control, &projects, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(projects); i++)
        (void)json_object_del(json_array_get(projects, i), "created_at_ms");
    return reply_list(request, projects);
}

int native_put_project(struct api_request *request, struct error *err)
{
    static const char *const known[] = {"sandboxes", "memory_mib", "snapshots", "volume_mib",
                                        "disk_mib"};
    struct input outer = input_of(request->body, err);
    struct input input = input_within(&outer, "quotas", input_object(&outer, "quotas"));
    auto_free char *name = bytes_to_text(request->parameters[0]);
    auto_json json_t *quotas = json_object();

    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (input_has(&input, known[i]))
            json_object_set_new(quotas, known[i],
                                json_integer(input_integer(&input, known[i], 0, INT32_MAX, 0)));
    }
    if (input_result(&input) < 0 || control_put_project(request->control, name, quotas, err) < 0)
        return error_pass(err);
    return reply_ok(request);
}

int native_delete_project(struct api_request *request, struct error *err)
{
    auto_free char *name = bytes_to_text(request->parameters[0]);

    if (control_delete_project(request->control, name, err) < 0)
        return error_pass(err);
    active_requests_review(request->server);
    return reply_ok(request);
}

static json_t *view_token(const json_t *token)
{
    const char *sandbox = json_get_text(token, "sandbox", NULL);

    return json_pack("{so sO sO? so? sO so so sO*}", "id",
                     native_id(TOKEN_ID_PREFIX, json_get_text(token, "id", "")), "project",
                     json_object_get(token, "project"), "name", json_object_get(token, "name"),
                     "sandbox_id", sandbox ? native_id(SANDBOX_PREFIX, sandbox) : NULL, "read_only",
                     json_object_get(token, "read_only"), "created_at",
                     view_time(json_get_integer(token, "created_at_ms", 0)), "expires_at",
                     view_time(json_get_integer(token, "expires_at_ms", 0)), "token",
                     json_object_get(token, "secret"));
}

int native_create_token(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    const char *sandbox = input_text(&input, "sandbox_id", 0, SIZE_MAX);
    int64_t life_ms = input_duration(&input, "expires_in");
    struct uuid id = {0};

    if (sandbox && !native_parse_id(bytes_of_text(sandbox), SANDBOX_PREFIX, &id))
        input_reject(&input, "sandbox_id", "must be " SANDBOX_PREFIX " and a UUID");

    auto_json json_t *token =
        json_pack("{ss* ss* sb sI}", "name", input_text(&input, "name", 1, 256), "sandbox",
                  sandbox ? id.text : NULL, "read_only", input_flag(&input, "read_only", false),
                  "expires_at_ms", (json_int_t)(life_ms ? clock_wall_ms() + life_ms : 0));
    if (input_result(&input) < 0 ||
        control_add_token(request->control, &request->caller, token, err) < 0)
        return error_pass(err);
    return reply_json(request, 201, view_token(token));
}

int native_list_tokens(struct api_request *request, struct error *err)
{
    auto_json json_t *tokens = NULL;

    if (control_list_tokens(request->control, &tokens, err) < 0)
        return error_pass(err);

    json_t *views = json_array();
    for (size_t i = 0; i < json_array_size(tokens); i++)
        json_array_append_new(views, view_token(json_array_get(tokens, i)));
    return reply_list(request, views);
}

int native_revoke_token(struct api_request *request, struct error *err)
{
    if (control_revoke_token(request->control, request->object.text, err) < 0)
        return error_pass(err);
    active_requests_review(request->server);
    return reply_ok(request);
}
