/* Parsers of what a server sends. None does any I/O. */
#pragma once

#include "lib/base/base64.h"
#include "protocol/codec/json.h"

#define FRAME_LIMIT (4 * MIB)

/* These two always fail, as client.h describes. A status of 0 stands for an error frame. */
int reply_to_error(int status, struct bytes body, struct error *err);
int refusal_to_error(int status, const json_t *refusal, struct error *err);

/* Looks at the answer to a WebSocket handshake so far. Returns the length of its head if it
 * accepts, with accept_key in it; 0 if more is needed; or the refusal. */
int handshake_parse(struct bytes answer, const char *accept_key, struct error *err);

/* Takes the first whole server-sent event from in, and puts its `id:` into the frame as "id".
 * Returns 1, or 0 if more is needed. Comments are skipped. */
int event_take(struct bytes *in, json_t **ret_frame, struct error *err);
