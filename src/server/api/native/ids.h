/* How SPACE spells ids and attach tokens. */
#pragma once

#include "lib/base/uuid.h"
#include "lib/http/parser.h"
#include "protocol/codec/json.h"
#include "server/api/ingress.h"

#define SANDBOX_PREFIX "sbx_"
#define OPERATION_PREFIX "op_"
#define SNAPSHOT_PREFIX "snap_"
#define PROCESS_PREFIX "proc_" /* of sessions too */
#define TOKEN_ID_PREFIX "tok_"
#define PORT_SESSION_PREFIX "port_"
#define CDP_SESSION_PREFIX "proto_"
#define ATTACH_TOKEN_PREFIX PORT_TOKEN_PREFIX

json_t *native_id(const char *prefix, const char *uuid);
must_check bool native_parse_id(struct bytes text, const char *prefix, struct uuid *ret);

/* As control knows it. Text without the prefix gives a token that opens nothing. */
const char *native_bare_token(const char *token);
/* Appends the WebSocket subprotocol that carries an attach token, if the client offers one. */
bool native_token_subprotocol(const struct http_head *head, struct buffer *into);
