/* The places in which a request to a port can carry one of berth's tokens. */
#pragma once

#include "lib/http/parser.h"

#define INGRESS_COOKIE "berth_port"
#define INGRESS_TOKEN_FIELD "X-Berth-Token"

/* The WebSocket subprotocol that carries a token, for the caller to free; or NULL. */
char *ingress_token_subprotocol(const struct http_head *head);
