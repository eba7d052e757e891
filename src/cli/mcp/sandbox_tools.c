#include "cli/mcp/sandbox_tools.h"

#include "cli/sandbox/create.h"
#include "cli/sandbox/diff.h"
#include "protocol/api/ports.h"

int tool_create(struct tool_call *call, struct error *err)
{
    struct mcp_session *session = call->session;
    struct operation_handle handle = {0};

    if (mcp_check_room(session, err) < 0 ||
        sandbox_create(call->client, &session->new_sandbox, call->arena, &handle, err) < 0)
        return error_pass(err);
    mcp_own(session, handle.sandbox_id);
    if (sandbox_prepare(call->client, &session->new_sandbox, &handle, session->arguments, err) <
        0) {
        (void)mcp_delete(session, call->client, handle.sandbox_id, &(struct error){0});
        return error_pass(err);
    }
    buffer_printf(&call->text, "%s", handle.sandbox_id);
    return 0;
}

int tool_delete(struct tool_call *call, struct error *err)
{
    int result = mcp_delete_or_suspend(call->session, call->client, call->arguments.id, err);

    if (result > 0)
        buffer_printf(&call->text, "It is suspended instead, so that the user can pull its work.");
    return result < 0 ? result : 0;
}

/* The session owns what is being made before it waits, so that it deletes even a failed one. */
static int await_made(struct tool_call *call, const char *id, const struct operation_handle *handle,
                      struct error *err)
{
    if (!id)
        return error_say(err, EPROTO, "the server gave a malformed id");
    mcp_own(call->session, id);
    buffer_printf(&call->text, "%s", id);
    return await_operation(call->client, handle, err);
}

int tool_snapshot(struct tool_call *call, struct error *err)
{
    struct operation_handle handle = {0};

    if (mcp_check_room(call->session, err) < 0 ||
        tool_post(call, ":checkpoint", NO_MESSAGE, operation_handle_target(&handle), err) < 0)
        return error_pass(err);
    return await_made(call, handle.snapshot_id, &handle, err);
}

int tool_fork(struct tool_call *call, struct error *err)
{
    struct fork_view forks = {0};

    if (mcp_check_room(call->session, err) < 0 ||
        tool_post(call, ":fork", NO_MESSAGE, fork_view_target(&forks), err) < 0)
        return error_pass(err);

    const struct operation_handle *child = forks.children.items;
    return await_made(call, forks.children.count ? child->sandbox_id : NULL, child, err);
}

int tool_rollback(struct tool_call *call, struct error *err)
{
    struct rollback_body body = {.snapshot_name = call->arguments.snapshot};

    return sandbox_act(call->client, call->arguments.sandbox, "rollback",
                       rollback_body_message(&body), err);
}

int tool_diff(struct tool_call *call, struct error *err)
{
    const struct mcp_arguments *given = &call->arguments;
    struct diff_query query = {given->from, given->sandbox, given->path ? given->path : "/"};
    struct page page = page_for(call);

    int result = diff_write_patch(call->client, query, page_take, &page, err);
    if (!page.total)
        buffer_printf(&call->text, "No file differs.");
    page_finish(&page, call, "diff");
    return result;
}

int tool_port_url(struct tool_call *call, struct error *err)
{
    /* The server refuses a number that is too large, so it must not wrap around to a valid one. */
    struct port_session_body body = {.port = (int)min_size(call->arguments.port.value, INT32_MAX),
                                     .protocol = "http"};
    struct session_view session = {0};

    if (tool_post(call, "/port-sessions", port_session_body_message(&body),
                  session_view_target(&session), err) < 0)
        return error_pass(err);
    if (session.attach.host_url)
        buffer_printf(&call->text, "%s", session.attach.host_url);
    return 0;
}

int tool_network_log(struct tool_call *call, struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s/network-log", call->arguments.sandbox);
    auto_buffer struct buffer lines = {0};
    struct opaque_list entries = {0};

    if (client_list(call->client, path, "", call->arena, opaque_list_target(&entries), err) < 0)
        return error_pass(err);
    for (size_t i = entries.count; i--;)
        buffer_printf(&lines, "%s\n", entries.items[i].json);
    reply_paged(call, lines.len ? buffer_bytes(&lines) : bytes_of_text("There was no traffic."),
                "network_log");
    return 0;
}
