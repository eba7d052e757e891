/* The two transports of MCP. Each serves until its input ends or a signal comes. The caller must
 * have called signals_catch. */
#pragma once

#include "cli/mcp/session.h"

#define MCP_CALLS_AT_ONCE 32

int mcp_serve_stdio(struct mcp_session *session, struct error *err);
/* Serves streamable HTTP at /mcp, to clients that send the token. */
int mcp_serve_http(struct mcp_session *session, int listener, const char *token, struct error *err);
