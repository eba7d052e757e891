/* Answers the messages of the Model Context Protocol, on any transport. */
#pragma once

#include "cli/mcp/session.h"
#include "protocol/cli/mcp.h"

#define MCP_MESSAGE_LIMIT (8 * MIB)

/* Returns the reply, which is in the arena, or NULL if the message needs none. Many threads may
 * call this at once. */
const struct mcp_reply *mcp_answer(struct mcp_session *session, struct bytes message,
                                   struct arena *arena);
const struct mcp_reply *mcp_failure(struct opaque id, int code, const char *why,
                                    struct arena *arena);
bool mcp_speaks(const char *version);
