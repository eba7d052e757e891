/* Secrets and credential references. None takes an idempotency key, whose receipt would hold a hash
 * of the value; each can be repeated as it is. */
#include "server/control/resources/secrets.h"

#include "lib/policy/rules.h"
#include "lib/policy/secrets.h"
#include "protocol/api/input_json.h"
#include "server/api/native/handlers.h"
#include "server/api/native/views.h"

#define REQUEST_ID_BYTES 128
#define ARN_BYTES 2048
#define ARN_NAME_MARK ":secret:"

static json_t *view_secret(const json_t *description)
{
    static const char *const lists[] = {"hosts", "methods", "paths", "headers", "query_parameters"};
    const char *name = json_get_text(description, "name", "");
    char placeholder[PLACEHOLDER_SIZE];

    secret_placeholder(name, placeholder);

    json_t *view = json_pack(
        "{ss ss ss sb so so}", "name", name, "kind", json_get_text(description, "kind", ""),
        "placeholder", placeholder, "plain_http", json_get_flag(description, "plain_http", false),
        "expires_at", view_time(json_get_integer(description, "expires_at_ms", 0)), "updated_at",
        view_time(json_get_integer(description, "updated_at_ms", 0)));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        json_t *list = json_object_get(description, lists[i]);
        json_object_set(view, lists[i], list ? list : json_null());
    }
    return view;
}

static int read_name(const struct api_request *request, char **ret, struct error *err)
{
    *ret = bytes_to_text(request->parameters[*request->sandbox.text ? 1 : 0]);
    return secret_is_name(*ret)
               ? 0
               : bad_value(err, "name",
                           "must be up to %d letters, digits and _, with no digit first",
                           SECRET_NAME_SIZE - 1);
}

int native_put_secret(struct api_request *request, struct error *err)
{
    static const char *const fields[] = {
        "value",      "aws",        "hosts", "methods", "paths", "headers", "query_parameters",
        "plain_http", "expires_in", NULL};
    struct input input = input_of(request->body, err);
    int64_t lifetime_ms = input_duration(&input, "expires_in");
    const char *unknown = unknown_field(request->body, fields);
    auto_json json_t *secret = json_object();
    auto_json json_t *description = NULL;
    auto_free char *name = NULL;

    /* A misspelt limit would widen the secret. */
    if (unknown)
        input_reject(&input, unknown, "is not a field of a secret");
    (void)input_flag(&input, "plain_http", false);
    if (input_result(&input) < 0 || read_name(request, &name, err) < 0)
        return error_pass(err);
    for (const char *const *field = fields; *field; field++) {
        if (input_has(&input, *field) && !text_equal(*field, "expires_in"))
            json_object_set(secret, *field, json_object_get(request->body, *field));
    }
    json_object_update_new(
        secret, json_pack("{ss so*}", "name", name, "expires_at_ms",
                          lifetime_ms ? json_integer(clock_wall_ms() + lifetime_ms) : NULL));
    if (control_put_secret(request->control, &request->caller, request->sandbox.text, secret,
                           &description, err) < 0)
        return error_pass(err);
    return reply_json(request, 200, view_secret(description));
}

int native_list_secrets(struct api_request *request, struct error *err)
{
    auto_json json_t *descriptions = NULL;

    if (control_list_secrets(request->control, &request->caller, request->sandbox.text,
                             &descriptions, err) < 0)
        return error_pass(err);

    json_t *items = json_array();
    for (size_t i = 0; i < json_array_size(descriptions); i++)
        json_array_append_new(items, view_secret(json_array_get(descriptions, i)));
    return reply_json(request, 200, json_pack("{so sn}", "data", items, "next_cursor"));
}

int native_delete_secret(struct api_request *request, struct error *err)
{
    auto_free char *name = NULL;

    if (read_name(request, &name, err) < 0 ||
        control_delete_secret(request->control, &request->caller, request->sandbox.text, name,
                              err) < 0)
        return error_pass(err);
    return reply_json(request, 200, json_pack("{sb}", "ok", true));
}

int native_create_reference(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    const char *provider = input_text(&input, "provider", 0, SIZE_MAX);
    const char *request_id = input_text(&input, "request_id", 1, REQUEST_ID_BYTES);
    const char *arn = input_text(&input, "secret_arn", 1, ARN_BYTES);
    const char *mark = arn ? strstr(arn, ARN_NAME_MARK) : NULL;
    const char *name = mark ? mark + strlen(ARN_NAME_MARK) : arn;
    struct uuid id;

    input_require(&input, "request_id");
    input_require(&input, "secret_arn");
    if (provider && !text_equal(provider, "aws_secrets_manager") && !text_equal(provider, "berth"))
        input_reject_shape(&input, "provider",
                           "berth or aws_secrets_manager, which both mean berth's own secrets");
    if (name && !secret_is_name(name))
        input_reject(&input, "secret_arn",
                     "must be the name of one of berth's secrets, or end in " ARN_NAME_MARK "NAME");
    if (input_result(&input) < 0 ||
        control_add_reference(request->control, &request->caller, request_id, name, &id, err) < 0)
        return error_pass(err);
    return reply_json(request, 201, json_pack("{ss}", "credential_reference_id", id.text));
}

int native_delete_reference(struct api_request *request, struct error *err)
{
    if (control_delete_reference(request->control, &request->caller, request->object.text, err) < 0)
        return error_pass(err);
    http_reply(request->http, 204, NULL, bytes_of(NULL, 0));
    return 0;
}
