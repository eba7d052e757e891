/* Projects and tokens, which only the operator sees. */
#include "protocol/api/projects.h"
#include "protocol/api/ids.h"
#include "server/api/active_requests.h"
#include "server/api/native/replies.h"
#include "server/api/native/routes.h"

static int list_projects(struct api_request *request, struct error *err)
{
    struct project_view_page view = {0};
    struct project_list projects = {0};

    if (control_list_projects(request->control, &request->arena, &projects, err) < 0)
        return error_pass(err);
    FOR_EACH (project, projects)
        LIST_ADD(&request->arena, &view.data, {project->name, project->quotas, project->usage});
    return reply_message(request, 200, project_view_page_message(&view));
}

static int put_project(struct api_request *request, struct error *err)
{
    auto_free char *name = bytes_to_text(request->parameters[0]);
    struct project_body body = {0};

    if (request_decode(request, project_body_target(&body), err) < 0 ||
        control_put_project(request->control, name, &body.quotas.limits, err) < 0)
        return error_pass(err);
    return reply_ok(request);
}

static int delete_project(struct api_request *request, struct error *err)
{
    auto_free char *name = bytes_to_text(request->parameters[0]);

    if (control_delete_project(request->control, name, err) < 0)
        return error_pass(err);
    active_requests_recheck(request->server);
    return reply_ok(request);
}

static struct token_view view_token(const struct api_token *token, struct arena *arena)
{
    return (struct token_view){
        .id = prefixed_id(arena, TOKEN_ID_PREFIX, token->id.text),
        .project = token->project,
        .name = token->name,
        .sandbox_id = prefixed_id(arena, SANDBOX_PREFIX, token->sandbox.text),
        .read_only = token->read_only,
        .created_at_ms = token->created_at_ms,
        .expires_at_ms = token->expires_at_ms,
    };
}

static int create_token(struct api_request *request, struct error *err)
{
    struct token_body body = {0};
    char secret[API_TOKEN_SIZE];

    if (request_decode(request, token_body_target(&body), err) < 0)
        return error_pass(err);

    struct api_token token = {.name = body.name,
                              .sandbox = body.sandbox,
                              .read_only = body.read_only,
                              .expires_at_ms =
                                  body.expires_in_ms ? clock_wall_ms() + body.expires_in_ms : 0};
    if (control_add_token(request->control, &request->caller, &token, secret, err) < 0)
        return error_pass(err);

    struct token_view view = view_token(&token, &request->arena);
    view.token = secret;
    return reply_message(request, 201, token_view_message(&view));
}

static int list_tokens(struct api_request *request, struct error *err)
{
    struct api_token_list tokens = {0};
    struct token_view_page view = {0};

    if (control_list_tokens(request->control, &request->arena, &tokens, err) < 0)
        return error_pass(err);
    FOR_EACH (token, tokens)
        LIST_ADD(&request->arena, &view.data, view_token(token, &request->arena));
    return reply_message(request, 200, token_view_page_message(&view));
}

static int revoke_token(struct api_request *request, struct error *err)
{
    if (control_revoke_token(request->control, request->object.text, err) < 0)
        return error_pass(err);
    active_requests_recheck(request->server);
    return reply_ok(request);
}

const struct route native_project_routes[] = {
    {"GET", "/v1/projects", list_projects, .rights = FOR_OPERATOR},
    {"PUT", "/v1/projects/{name}", put_project, OPTIONAL_BODY, .rights = FOR_OPERATOR},
    {"DELETE", "/v1/projects/{name}", delete_project, .rights = FOR_OPERATOR},
    {"POST", "/v1/tokens", create_token, OPTIONAL_BODY, .rights = FOR_OPERATOR},
    {"GET", "/v1/tokens", list_tokens, .rights = FOR_OPERATOR},
    {"DELETE", "/v1/tokens/{token_id}", revoke_token, .rights = FOR_OPERATOR},
    {NULL},
};
