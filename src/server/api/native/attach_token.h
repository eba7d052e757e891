/* How an attach token comes with a request. */
#pragma once

#include "lib/http/parser.h"
#include "protocol/api/ids.h"

/* The token as control knows it. Text without the prefix gives a token that opens nothing. */
const char *native_bare_token(const char *token);
/* Appends the WebSocket subprotocol that carries an attach token, if the client offers one. */
bool native_token_subprotocol(const struct http_head *head, struct buffer *into);
