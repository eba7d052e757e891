/* The JSON-RPC messages of the Model Context Protocol, as far as a server of tools needs them. */
#pragma once

#include "protocol/cli/mcp_tools.h"

enum mcp_method {
    MCP_NO_REPLY, /* a notification, or a client's reply */
    MCP_INITIALIZE,
    MCP_PING,
    MCP_LIST_TOOLS,
    MCP_CALL_TOOL,
    MCP_UNKNOWN_METHOD,
};

struct mcp_request {
    struct opaque id;
    enum mcp_method method;
    const char *version; /* the one that an initialize asks for, or NULL */

    const struct mcp_tool *tool; /* NULL if a call names none that exists */
    /* Arguments are read in the order of the tool's parameters, up to the first that is wrong. */
    struct mcp_arguments arguments;
    const char *argument_fault; /* says what is wrong, or is NULL */
};

/* Fails with EBADMSG for what is not JSON, and with EINVAL for what is not JSON-RPC 2.0. */
int mcp_request_parse(struct bytes text, struct arena *arena, struct mcp_request *ret,
                      struct error *err);
/* Reads only the id, for a request that is refused unread. */
struct opaque mcp_request_id(struct bytes text, struct arena *arena);

struct mcp_property {
    const char *type, *description;
};

struct mcp_named_property {
    const char *name;
    struct mcp_property property;
};

struct mcp_input_schema {
    const char *type;
    struct {
        LIST_MEMBERS(struct mcp_named_property);
    } properties;
    struct text_list required;
    bool allows_others;
};

struct mcp_annotations {
    bool only_reads;
};

struct mcp_listed_tool {
    const char *name, *description;
    struct mcp_input_schema input;
    struct mcp_annotations annotations;
};

struct mcp_tool_listing {
    LIST_MEMBERS(struct mcp_listed_tool);
};

/* All of mcp_tools, as tools/list shows them. */
struct mcp_tool_listing mcp_list_tools(struct arena *arena);

struct mcp_capabilities {
    struct empty tools;
};

struct mcp_server_info {
    const char *name, *version;
};

/* Of the type "text" with a text, or "image" with the other two members. */
struct mcp_content {
    const char *type;
    const char *text;
    const char *mime_type, *data_base64;
};

/* Each method sets one group of these members, and ping sets none. */
struct mcp_result {
    const char *version;
    const struct mcp_capabilities *capabilities;
    const struct mcp_server_info *server;
    const char *instructions;

    struct mcp_tool_listing tools;

    struct {
        LIST_MEMBERS(struct mcp_content);
    } content;
    struct optional_flag is_error;
};

enum {
    JSON_RPC_PARSE_ERROR = -32700,
    JSON_RPC_INVALID_REQUEST = -32600,
    JSON_RPC_NO_METHOD = -32601,
    JSON_RPC_INVALID_PARAMETERS = -32602,
};

struct mcp_error {
    int code;
    const char *message;
};

#define JSON_RPC_VERSION "2.0"

/* It has either a result or an error. */
struct mcp_reply {
    const char *jsonrpc;
    struct opaque id; /* NULL if the request's id is not known */
    const struct mcp_result *result;
    const struct mcp_error *error;
};

/* False if the reply's id is null, so that the client cannot tell which request it answers. */
bool mcp_reply_has_id(const struct mcp_reply *reply);

MESSAGE(mcp_property);
MESSAGE(mcp_named_property);
MESSAGE(mcp_input_schema);
MESSAGE(mcp_annotations);
MESSAGE(mcp_listed_tool);
MESSAGE(mcp_capabilities);
MESSAGE(mcp_server_info);
MESSAGE(mcp_content);
MESSAGE(mcp_result);
MESSAGE(mcp_error);
MESSAGE(mcp_reply);
