#include "cli/mcp/server.h"

#include "cli/mcp/tools.h"

#define NEWEST_VERSION "2025-11-25"
#define COUNT_LIMIT ((int64_t)1 << 53)

static const struct tool *const tool_sets[] = {mcp_sandbox_tools, mcp_command_tools,
                                               mcp_file_tools};

bool mcp_speaks(const char *version)
{
    return text_equal(version, NEWEST_VERSION) || text_equal(version, "2025-06-18") ||
           text_equal(version, "2025-03-26") || text_equal(version, "2024-11-05");
}

json_t *mcp_failure(json_t *id, int code, const char *why)
{
    return json_pack("{ss sO? s{si so}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
                     "message", json_from_bytes(bytes_of_text(why)));
}

static json_t *describe(const struct tool *tool)
{
    json_t *properties = json_object(), *required = json_array();

    for (const struct parameter *at = tool->parameters; at->name; at++) {
        json_object_set_new(properties, at->name,
                            json_pack("{ss ss}", "type", at->kind == COUNT ? "integer" : "string",
                                      "description", at->description));
        if (!at->is_optional)
            json_array_append_new(required, json_string(at->name));
    }
    return json_pack("{ss ss s{ss so so sb} s{sb}}", "name", tool->name, "description",
                     tool->description, "inputSchema", "type", "object", "properties", properties,
                     "required", required, "additionalProperties", false, "annotations",
                     "readOnlyHint", tool->only_reads);
}

static json_t *list_tools(void)
{
    json_t *tools = json_array();

    for (size_t i = 0; i < COUNT_OF(tool_sets); i++)
        for (const struct tool *tool = tool_sets[i]; tool->name; tool++)
            json_array_append_new(tools, describe(tool));
    return json_pack("{so}", "tools", tools);
}

static const struct tool *find_tool(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tool_sets); i++)
        for (const struct tool *tool = tool_sets[i]; tool->name; tool++)
            if (text_equal(tool->name, name))
                return tool;
    return NULL;
}

static int check_value(struct mcp_session *session, const struct parameter *parameter,
                       const json_t *value, struct error *err)
{
    if (!value || json_is_null(value))
        return parameter->is_optional ? 0
                                      : error_say(err, EINVAL, "`%s` is missing. %s",
                                                  parameter->name, parameter->description);
    if (parameter->kind == COUNT)
        return json_is_integer(value) && json_integer_value(value) >= 0 &&
                       json_integer_value(value) < COUNT_LIMIT
                   ? 0
                   : error_say(err, EINVAL, "`%s` must be a whole number from 0", parameter->name);
    if (!json_is_string(value))
        return error_say(err, EINVAL, "`%s` must be a string", parameter->name);
    if (parameter->kind == OWNED && !mcp_owns(session, json_string_value(value)))
        return error_say(err, ENOENT,
                         "`%s` is nothing that these tools made, or it was deleted. Pass a whole "
                         "id from `create`, `fork` or `snapshot`.",
                         parameter->name);
    return 0;
}

static int check_arguments(struct mcp_session *session, const struct tool *tool, json_t *arguments,
                           struct error *err)
{
    auto_json json_t *unknown = json_copy(arguments);

    for (const struct parameter *at = tool->parameters; at->name; at++) {
        if (check_value(session, at, json_object_get(arguments, at->name), err) < 0)
            return error_pass(err);
        json_object_del(unknown, at->name);
    }
    if (json_object_size(unknown))
        return error_say(err, EINVAL, "`%s` takes no `%.64s`", tool->name,
                         json_object_iter_key(json_object_iter(unknown)));
    return 0;
}

static json_t *call_tool(struct mcp_session *session, const struct tool *tool, json_t *arguments)
{
    auto_client struct client client = CLIENT_CLOSED;
    struct tool_call call = {session, &client, arguments,
                             json_get_text(arguments, "sandbox", NULL)};
    struct error err;

    bool failed = check_arguments(session, tool, arguments, &err) < 0 ||
                  client_open(&client, START_IF_NEEDED, &err) < 0 || tool->run(&call, &err) < 0;
    struct bytes text = failed          ? bytes_of_text(err.text)
                        : call.text.len ? buffer_bytes(&call.text)
                                        : bytes_of_text("Done.");
    json_t *content = call.image
                          ? call.image
                          : json_pack("{ss so}", "type", "text", "text", json_from_bytes(text));

    buffer_free(&call.text);
    return json_pack("{s[o] sb}", "content", content, "isError", failed || call.has_failed);
}

static json_t *introduce(const char *wanted)
{
    return json_pack("{ss s{s{}} s{ss ss} ss}", "protocolVersion",
                     mcp_speaks(wanted) ? wanted : NEWEST_VERSION, "capabilities", "tools",
                     "serverInfo", "name", "berth", "version", BERTH_VERSION, "instructions",
                     "Call `create` once, and pass its id to the other tools. Files and processes "
                     "last from call to call.");
}

json_t *mcp_answer(struct mcp_session *session, struct bytes message)
{
    auto_json json_t *request = NULL;
    json_t *result = NULL;
    struct error err;

    if (json_parse(message, &request, &err) < 0)
        return mcp_failure(NULL, RPC_PARSE_ERROR, err.text);
    if (!text_equal(json_get_text(request, "jsonrpc", NULL), "2.0"))
        return mcp_failure(NULL, RPC_INVALID_REQUEST, "send one JSON-RPC 2.0 object at a time");

    json_t *id = json_object_get(request, "id"), *parameters = json_object_get(request, "params");
    const char *method = json_get_text(request, "method", NULL);
    if (!id || !method)
        return NULL;
    if (text_equal(method, "initialize")) {
        result = introduce(json_get_text(parameters, "protocolVersion", NULL));
    } else if (text_equal(method, "ping")) {
        result = json_object();
    } else if (text_equal(method, "tools/list")) {
        result = list_tools();
    } else if (text_equal(method, "tools/call")) {
        const struct tool *tool = find_tool(json_get_text(parameters, "name", NULL));
        if (!tool)
            return mcp_failure(id, RPC_INVALID_PARAMETERS, "there is no such tool; see tools/list");
        result = call_tool(session, tool, json_object_get(parameters, "arguments"));
    } else {
        return mcp_failure(id, RPC_NO_METHOD, "this server has tools, and nothing else");
    }
    return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", id, "result", result);
}
