/* Secrets and credential references. No route here takes an idempotency key, since its receipt
 * would hold a hash of the value. Each request can safely be repeated without one. */
#include "lib/policy/secrets.h"
#include "protocol/api/secrets.h"
#include "server/api/native/replies.h"
#include "server/api/native/routes.h"
#include "server/control/resources/secrets.h"

static struct secret_view view_secret(const struct secret_description *secret, struct arena *arena)
{
    char *placeholder = arena_alloc(arena, PLACEHOLDER_SIZE);

    secret_placeholder(secret->name, placeholder);
    return (struct secret_view){*secret, placeholder};
}

static int read_name(struct api_request *request, const char **ret, struct error *err)
{
    *ret =
        arena_text_of_bytes(&request->arena, request->parameters[*request->sandbox.text ? 1 : 0]);
    if (!secret_is_name(*ret))
        return bad_value(err, "name", "must be up to %d letters, digits and _, with no digit first",
                         SECRET_NAME_SIZE - 1);
    return 0;
}

static int put_secret(struct api_request *request, struct error *err)
{
    struct secret_description stored = {0};
    struct secret_body body = {0};
    struct secret_spec *secret = &body.secret.spec;

    if (request_decode(request, secret_body_target(&body), err) < 0 ||
        read_name(request, &secret->description.name, err) < 0)
        return error_pass(err);
    if (body.expires_in_ms)
        secret->description.expires_at_ms = clock_wall_ms() + body.expires_in_ms;
    if (control_put_secret(request->control, &request->caller, request->sandbox.text, secret,
                           &request->arena, &stored, err) < 0)
        return error_pass(err);

    struct secret_view view = view_secret(&stored, &request->arena);
    return reply_message(request, 200, secret_view_message(&view));
}

static int list_secrets(struct api_request *request, struct error *err)
{
    struct secret_description_list secrets = {0};
    struct secret_view_page view = {0};

    if (control_list_secrets(request->control, &request->caller, request->sandbox.text,
                             &request->arena, &secrets, err) < 0)
        return error_pass(err);
    FOR_EACH (secret, secrets)
        LIST_ADD(&request->arena, &view.data, view_secret(secret, &request->arena));
    return reply_message(request, 200, secret_view_page_message(&view));
}

static int delete_secret(struct api_request *request, struct error *err)
{
    const char *name;

    if (read_name(request, &name, err) < 0 ||
        control_delete_secret(request->control, &request->caller, request->sandbox.text, name,
                              err) < 0)
        return error_pass(err);
    return reply_ok(request);
}

static int create_reference(struct api_request *request, struct error *err)
{
    struct reference_body body = {0};
    struct reference_view view = {0};

    if (request_decode(request, reference_body_target(&body), err) < 0 ||
        control_add_reference(request->control, &request->caller, body.request_id, body.secret,
                              &view.credential_reference_id, err) < 0)
        return error_pass(err);
    return reply_message(request, 201, reference_view_message(&view));
}

static int delete_reference(struct api_request *request, struct error *err)
{
    if (control_delete_reference(request->control, &request->caller, request->object.text, err) < 0)
        return error_pass(err);
    http_reply(request->http, 204, NULL, bytes_of(NULL, 0));
    return 0;
}

const struct route native_secret_routes[] = {
    {"GET", "/v1/secrets", list_secrets},
    {"PUT", "/v1/secrets/{name}", put_secret, BODY},
    {"DELETE", "/v1/secrets/{name}", delete_secret},
    {"GET", SANDBOX "/secrets", list_secrets},
    {"PUT", SANDBOX "/secrets/{name}", put_secret, BODY},
    {"DELETE", SANDBOX "/secrets/{name}", delete_secret},
    {"POST", "/v1/credential-references", create_reference, BODY},
    {"DELETE", "/v1/credential-references/{reference_id}", delete_reference},
    {NULL},
};
