#include "protocol/cli/mcp.h"

#include "protocol/codec/schema.h"

#define COUNT_LIMIT ((int64_t)1 << 53)

SCHEMA(mcp_property, FIELDS(FIELD(type), FIELD(description)));

SCHEMA(mcp_named_property, FIELDS(FIELD(name), OBJECT(property, mcp_property)));

SCHEMA(mcp_input_schema, FIELDS(FIELD(type), MAP(properties, mcp_named_property), FIELD(required),
                                FIELD(allows_others, .key = "additionalProperties")));

SCHEMA(mcp_annotations, FIELDS(FIELD(only_reads, .key = "readOnlyHint")));

SCHEMA(mcp_listed_tool, FIELDS(FIELD(name), FIELD(description),
                               OBJECT(input, mcp_input_schema, .key = "inputSchema"),
                               OBJECT(annotations, mcp_annotations)));

SCHEMA(mcp_capabilities, FIELDS(OBJECT(tools, empty)));

SCHEMA(mcp_server_info, FIELDS(FIELD(name), FIELD(version)));

SCHEMA(mcp_content,
       FIELDS(FIELD(type), FIELD(text, OPTIONAL), FIELD(mime_type, OPTIONAL, .key = "mimeType"),
              FIELD(data_base64, OPTIONAL, .key = "data")));

SCHEMA(mcp_result,
       FIELDS(FIELD(version, OPTIONAL, .key = "protocolVersion"),
              POINTER(capabilities, mcp_capabilities, OPTIONAL),
              POINTER(server, mcp_server_info, OPTIONAL, .key = "serverInfo"),
              FIELD(instructions, OPTIONAL), LIST(tools, mcp_listed_tool, OPTIONAL),
              LIST(content, mcp_content, OPTIONAL), FIELD(is_error, OPTIONAL, .key = "isError")));

SCHEMA(mcp_error, FIELDS(FIELD(code), FIELD(message)));

SCHEMA(mcp_reply, FIELDS(FIELD(jsonrpc), FIELD(id, NULLABLE), POINTER(result, mcp_result, OPTIONAL),
                         POINTER(error, mcp_error, OPTIONAL)));

bool mcp_reply_has_id(const struct mcp_reply *reply)
{
    return reply->id.json && !text_equal(reply->id.json, "null");
}

struct mcp_tool_listing mcp_list_tools(struct arena *arena)
{
    struct mcp_tool_listing listing = {0};

    for (const struct mcp_tool *tool = mcp_tools; tool < mcp_tools + MCP_TOOL_COUNT; tool++) {
        struct mcp_input_schema input = {"object"};

        for (const struct mcp_parameter *at = tool->parameters; at->name; at++) {
            const char *type = at->kind == MCP_COUNT ? "integer" : "string";

            LIST_ADD(arena, &input.properties, {at->name, {type, at->description}});
            if (!at->is_optional)
                text_list_add(arena, &input.required, at->name);
        }
        LIST_ADD(arena, &listing, {tool->name, tool->description, input, {tool->only_reads}});
    }
    return listing;
}

/* Requests are read by hand, because a null id is an id, and because a model must be told in plain
 * words which argument is wrong. */

static struct opaque id_of(const json_t *request, struct arena *arena)
{
    const json_t *id = json_object_get(request, "id");
    auto_buffer struct buffer text = {0};

    if (!id)
        return (struct opaque){0};
    json_append_to(&text, id);
    return (struct opaque){arena_text_of_bytes(arena, buffer_bytes(&text))};
}

struct opaque mcp_request_id(struct bytes text, struct arena *arena)
{
    auto_json json_t *request = json_loadb((const char *)text.ptr, text.len, 0, NULL);

    return id_of(request, arena);
}

static int read_argument(const struct mcp_parameter *parameter, const json_t *value,
                         struct arena *arena, void *ret, struct error *err)
{
    if (!value || json_is_null(value))
        return parameter->is_optional ? 0
                                      : error_say(err, EINVAL, "`%s` is missing. %s",
                                                  parameter->name, parameter->description);
    if (parameter->kind == MCP_COUNT) {
        int64_t count = json_is_integer(value) ? json_integer_value(value) : -1;

        if (count < 0 || count >= COUNT_LIMIT)
            return error_say(err, EINVAL, "`%s` must be a whole number from 0", parameter->name);
        *(struct optional_integer *)ret = some_integer(count);
        return 0;
    }
    if (!json_is_string(value))
        return error_say(err, EINVAL, "`%s` must be a string", parameter->name);
    *(const char **)ret = arena_text(arena, json_string_value(value));
    return 0;
}

static int read_arguments(const struct mcp_tool *tool, json_t *given, struct arena *arena,
                          struct mcp_arguments *ret, struct error *err)
{
    auto_json json_t *unknown = json_copy(given);

    for (const struct mcp_parameter *at = tool->parameters; at->name; at++) {
        if (read_argument(at, json_object_get(given, at->name), arena, (char *)ret + at->offset,
                          err) < 0)
            return error_pass(err);
        json_object_del(unknown, at->name);
    }
    if (json_object_size(unknown))
        return error_say(err, EINVAL, "`%s` takes no `%.64s`", tool->name,
                         json_object_iter_key(json_object_iter(unknown)));
    return 0;
}

static void read_call(const json_t *parameters, struct arena *arena, struct mcp_request *request)
{
    struct error fault;

    for (size_t i = 0; i < MCP_TOOL_COUNT; i++) {
        if (text_equal(mcp_tools[i].name, json_get_text(parameters, "name", NULL)))
            request->tool = &mcp_tools[i];
    }
    if (request->tool && read_arguments(request->tool, json_object_get(parameters, "arguments"),
                                        arena, &request->arguments, &fault) < 0)
        request->argument_fault = arena_text(arena, fault.text);
}

static enum mcp_method method_named(const char *name)
{
    static const char *const names[] = {[MCP_INITIALIZE] = "initialize",
                                        [MCP_PING] = "ping",
                                        [MCP_LIST_TOOLS] = "tools/list",
                                        [MCP_CALL_TOOL] = "tools/call"};

    for (enum mcp_method method = MCP_INITIALIZE; method < COUNT_OF(names); method++) {
        if (text_equal(names[method], name))
            return method;
    }
    return name ? MCP_UNKNOWN_METHOD : MCP_NO_REPLY;
}

int mcp_request_parse(struct bytes text, struct arena *arena, struct mcp_request *ret,
                      struct error *err)
{
    auto_json json_t *tree = NULL;

    if (json_parse(text, &tree, err) < 0)
        return error_pass(err);
    if (!text_equal(json_get_text(tree, "jsonrpc", NULL), JSON_RPC_VERSION))
        return error_say(err, EINVAL, "send one JSON-RPC 2.0 object at a time");

    const json_t *parameters = json_object_get(tree, "params");
    *ret = (struct mcp_request){id_of(tree, arena)};
    if (ret->id.json)
        ret->method = method_named(json_get_text(tree, "method", NULL));
    if (ret->method == MCP_INITIALIZE)
        ret->version = arena_text(arena, json_get_text(parameters, "protocolVersion", NULL));
    if (ret->method == MCP_CALL_TOOL)
        read_call(parameters, arena, ret);
    return 0;
}
