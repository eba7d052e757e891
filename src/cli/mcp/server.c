#include "cli/mcp/server.h"

#include "cli/mcp/command_tools.h"
#include "cli/mcp/file_tools.h"
#include "cli/mcp/sandbox_tools.h"
#include "lib/base/utf8.h"

#define NEWEST_VERSION "2025-11-25"

/* protocol/cli/mcp_tools.c has each tool's name, description and parameters. */
static tool_runner *const runners[MCP_TOOL_COUNT] = {
    [MCP_TOOL_CREATE] = tool_create,     [MCP_TOOL_DELETE] = tool_delete,
    [MCP_TOOL_SNAPSHOT] = tool_snapshot, [MCP_TOOL_FORK] = tool_fork,
    [MCP_TOOL_ROLLBACK] = tool_rollback, [MCP_TOOL_DIFF] = tool_diff,
    [MCP_TOOL_PORT_URL] = tool_port_url, [MCP_TOOL_NETWORK_LOG] = tool_network_log,
    [MCP_TOOL_RUN] = tool_run,           [MCP_TOOL_OUTPUT] = tool_output,
    [MCP_TOOL_READ] = tool_read,         [MCP_TOOL_WRITE] = tool_write,
    [MCP_TOOL_EDIT] = tool_edit,         [MCP_TOOL_LIST] = tool_list,
};

bool mcp_speaks(const char *version)
{
    return text_equal(version, NEWEST_VERSION) || text_equal(version, "2025-06-18") ||
           text_equal(version, "2025-03-26") || text_equal(version, "2024-11-05");
}

static struct mcp_reply *reply_to(struct opaque id, struct arena *arena)
{
    struct mcp_reply *reply = ARENA_NEW(arena, struct mcp_reply);

    *reply = (struct mcp_reply){JSON_RPC_VERSION, id};
    return reply;
}

const struct mcp_reply *mcp_failure(struct opaque id, int code, const char *why,
                                    struct arena *arena)
{
    struct mcp_reply *reply = reply_to(id, arena);
    struct mcp_error *error = ARENA_NEW(arena, struct mcp_error);

    *error = (struct mcp_error){code, arena_text(arena, why)};
    reply->error = error;
    return reply;
}

static int check_arguments(struct mcp_session *session, const struct mcp_request *request,
                           struct error *err)
{
    for (const struct mcp_parameter *at = request->tool->parameters; at->name; at++) {
        const char *id = at->kind == MCP_OWNED ? mcp_text_argument(&request->arguments, at) : NULL;

        if (id && !mcp_owns(session, id))
            return error_say(
                err, ENOENT,
                "`%s` is nothing that these tools made, or it was deleted. Pass a whole "
                "id from `create`, `fork` or `snapshot`.",
                at->name);
    }
    return request->argument_fault ? error_say(err, EINVAL, "%s", request->argument_fault) : 0;
}

/* A command's output may hold any byte, even a NUL. */
static struct mcp_content text_content(struct bytes text, struct arena *arena)
{
    auto_buffer struct buffer valid = {0};

    utf8_append_repaired(&valid, text);
    return (struct mcp_content){"text", arena_text(arena, buffer_text(&valid))};
}

static struct mcp_result call_tool(struct mcp_session *session, const struct mcp_request *request,
                                   struct arena *arena)
{
    auto_client struct client client = CLIENT_CLOSED;
    struct tool_call call = {session, &client, arena, request->arguments};
    struct error err;

    bool failed = check_arguments(session, request, &err) < 0 ||
                  client_open(&client, START_IF_NEEDED, &err) < 0 ||
                  runners[request->tool - mcp_tools](&call, &err) < 0;
    struct bytes text = failed          ? bytes_of_text(err.text)
                        : call.text.len ? buffer_bytes(&call.text)
                                        : bytes_of_text("Done.");
    struct mcp_result result = {.is_error = some_flag(failed || call.has_failed)};

    LIST_ADD(arena, &result.content, call.image.type ? call.image : text_content(text, arena));
    buffer_free(&call.text);
    return result;
}

static struct mcp_result initialize(const char *wanted_version)
{
    static const struct mcp_capabilities capabilities = {0};
    static const struct mcp_server_info server = {"berth", BERTH_VERSION};

    return (struct mcp_result){
        .version = mcp_speaks(wanted_version) ? wanted_version : NEWEST_VERSION,
        .capabilities = &capabilities,
        .server = &server,
        .instructions =
            "Call `create` once, and pass its id to the other tools. Files and processes "
            "last from call to call."};
}

const struct mcp_reply *mcp_answer(struct mcp_session *session, struct bytes message,
                                   struct arena *arena)
{
    struct mcp_result *result = ARENA_NEW(arena, struct mcp_result);
    struct mcp_request request = {0};
    struct error err;

    if (mcp_request_parse(message, arena, &request, &err) < 0)
        return mcp_failure((struct opaque){0},
                           err.code == EBADMSG ? JSON_RPC_PARSE_ERROR : JSON_RPC_INVALID_REQUEST,
                           err.text, arena);
    switch (request.method) {
    case MCP_NO_REPLY:
        return NULL;
    case MCP_UNKNOWN_METHOD:
        return mcp_failure(request.id, JSON_RPC_NO_METHOD,
                           "this server has tools, and nothing else", arena);
    case MCP_PING:
        break;
    case MCP_INITIALIZE:
        *result = initialize(request.version);
        break;
    case MCP_LIST_TOOLS:
        result->tools = mcp_list_tools(arena);
        break;
    case MCP_CALL_TOOL:
        if (!request.tool)
            return mcp_failure(request.id, JSON_RPC_INVALID_PARAMETERS,
                               "there is no such tool; see tools/list", arena);
        *result = call_tool(session, &request, arena);
        break;
    }

    struct mcp_reply *reply = reply_to(request.id, arena);
    reply->result = result;
    return reply;
}
