/* Server-sent events, as a streamed reply. Records gather in the exchange's output until
 * http_stream_flush. */
#pragma once

#include "lib/http/exchange.h"

#define SSE_MEDIA_TYPE "text/event-stream"
#define SSE_NO_ID (-1)

void sse_begin(struct http_exchange *exchange, int status);
/* Between these two, append one line of data to the exchange's output. */
void sse_open_record(struct http_exchange *exchange, const char *event, int64_t id);
void sse_close_record(struct http_exchange *exchange);
void sse_add_heartbeat(struct http_exchange *exchange);
