/* Tools that make, branch and inspect whole sandboxes. */
#include <inttypes.h>

#include "cli/client/sandboxes.h"
#include "cli/mcp/tools.h"
#include "cli/sandbox/diff.h"

static int create(struct tool_call *call, struct error *err)
{
    auto_json json_t *description = json_deep_copy(call->session->description);
    auto_json json_t *handle = NULL;

    if (mcp_check_room(call->session, err) < 0 ||
        sandbox_create(call->client, description, &handle, err) < 0)
        return error_pass(err);

    const char *id = json_get_text(handle, "sandbox_id", "");
    mcp_own(call->session, id);
    if (sandbox_prepare(call->client, description, handle, call->session->arguments, err) < 0) {
        (void)mcp_delete(call->session, call->client, id, &(struct error){0});
        return error_pass(err);
    }
    buffer_printf(&call->text, "%s", id);
    return 0;
}

static int delete_one(struct tool_call *call, struct error *err)
{
    int result = mcp_delete_or_suspend(call->session, call->client,
                                       json_get_text(call->arguments, "id", ""), err);

    if (result > 0)
        buffer_printf(&call->text, "It is suspended instead, so that the user can pull its work.");
    return result < 0 ? result : 0;
}

static int snapshot(struct tool_call *call, struct error *err)
{
    auto_json json_t *handle = NULL;

    if (mcp_check_room(call->session, err) < 0 ||
        tool_post(call, ":checkpoint", json_object(), &handle, err) < 0)
        return error_pass(err);
    mcp_own(call->session, json_get_text(handle, "snapshot_id", ""));
    buffer_printf(&call->text, "%s", json_get_text(handle, "snapshot_id", ""));
    return await_operation(call->client, handle, err);
}

static int fork_one(struct tool_call *call, struct error *err)
{
    auto_json json_t *forks = NULL;

    if (mcp_check_room(call->session, err) < 0 ||
        tool_post(call, ":fork", json_object(), &forks, err) < 0)
        return error_pass(err);

    const json_t *handle = json_array_get(json_object_get(forks, "children"), 0);
    mcp_own(call->session, json_get_text(handle, "sandbox_id", ""));
    buffer_printf(&call->text, "%s", json_get_text(handle, "sandbox_id", ""));
    return await_operation(call->client, handle, err);
}

static int roll_back(struct tool_call *call, struct error *err)
{
    auto_json json_t *body =
        json_pack("{ss}", "snapshot_name", json_get_text(call->arguments, "snapshot", ""));

    return sandbox_act(call->client, call->sandbox, "rollback", body, err);
}

static int diff(struct tool_call *call, struct error *err)
{
    struct diff_query query = {json_get_text(call->arguments, "from", NULL), call->sandbox,
                               json_get_text(call->arguments, "path", "/")};
    struct page page = {json_get_integer(call->arguments, "offset", 0)};

    int result = diff_write_patch(call->client, query, page_take, &page, err);
    if (!page.total)
        buffer_printf(&call->text, "No file differs.");
    page_finish(&page, call, "diff");
    return result;
}

static int port_url(struct tool_call *call, struct error *err)
{
    json_t *body =
        json_pack("{sI ss}", "port", (json_int_t)json_get_integer(call->arguments, "port", 0),
                  "protocol", "http");
    auto_json json_t *session = NULL;

    if (tool_post(call, "/port-sessions", body, &session, err) < 0)
        return error_pass(err);
    buffer_printf(&call->text, "%s",
                  json_get_text(json_object_get(session, "attach"), "host_url", ""));
    return 0;
}

static int network_log(struct tool_call *call, struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s/network-log", call->sandbox);
    auto_buffer struct buffer lines = {0};
    auto_json json_t *entries = NULL;

    if (client_list(call->client, path, "", &entries, err) < 0)
        return error_pass(err);
    for (size_t i = json_array_size(entries); i--;) {
        json_append_to(&lines, json_array_get(entries, i));
        buffer_append(&lines, bytes_of_text("\n"));
    }
    reply_paged(call, lines.len ? buffer_bytes(&lines) : bytes_of_text("There was no traffic."),
                "network_log");
    return 0;
}

const struct tool mcp_sandbox_tools[] = {
    {"create", create,
     "Start a new Linux virtual machine, a sandbox, and return its id. Nothing done in it touches "
     "the user's computer. The user has chosen what it can reach on the network and which secrets "
     "it has; no tool changes that."},
    {"delete",
     delete_one,
     "Delete a sandbox or a snapshot for good.",
     {{"id", OWNED, "The sandbox's or the snapshot's id."}}},
    {"snapshot",
     snapshot,
     "Save a sandbox's files, memory and running processes, and return the snapshot's id. Take one "
     "before a risky step, so that `rollback` can undo it.",
     {SANDBOX_PARAMETER}},
    {"fork",
     fork_one,
     "Copy a sandbox with its files and running processes, and return the copy's id. Use it to try "
     "several approaches side by side.",
     {SANDBOX_PARAMETER}},
    {"rollback",
     roll_back,
     "Put a sandbox back as a snapshot has it. All that it did since is lost.",
     {SANDBOX_PARAMETER, {"snapshot", OWNED, "An id from `snapshot`."}}},
    {"diff",
     diff,
     "Show how a sandbox's files changed, as a unified diff.",
     {SANDBOX_PARAMETER,
      {"from", OWNED,
       "A sandbox or a snapshot to compare with; by default, the state that it was forked or "
       "created from.",
       true},
      {"path", TEXT, "Only this file or folder, as an absolute path.", true},
      OFFSET_PARAMETER},
     true},
    {"port_url",
     port_url,
     "Return a URL at which the user can open a web server that runs in a sandbox. It works for a "
     "day, for whoever has it.",
     {SANDBOX_PARAMETER, {"port", COUNT, "The port that the server listens on."}}},
    {"network_log",
     network_log,
     "List a sandbox's outbound connections, newest first, and why any was refused. Look here when "
     "a download fails. Only the user can allow a refused host.",
     {SANDBOX_PARAMETER, OFFSET_PARAMETER},
     true},
    {0},
};
