/* Each serves until its input ends or a signal comes. signals_catch must have run. */
#pragma once

#include "cli/mcp/session.h"

#define MCP_CALLS_AT_ONCE 32

int mcp_serve_stdio(struct mcp_session *session, struct error *err);
/* Streamable HTTP at /mcp, for clients that bring the token. */
int mcp_serve_http(struct mcp_session *session, int listener, const char *token, struct error *err);
