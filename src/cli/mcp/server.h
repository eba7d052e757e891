/* The Model Context Protocol's JSON-RPC, on any transport. */
#pragma once

#include "cli/mcp/session.h"

#define MCP_MESSAGE_LIMIT (8 * MIB)

/* The reply, or NULL if the message needs none. Many threads may call it at once. */
json_t *mcp_answer(struct mcp_session *session, struct bytes message);
json_t *mcp_failure(json_t *id, int code, const char *why);
bool mcp_speaks(const char *version);

enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_INVALID_PARAMETERS = -32602,
};
