#include "lib/http/sse.h"

void sse_begin(struct http_exchange *exchange, int status)
{
    http_add_field(exchange, "Cache-Control", "no-cache");
    /* nginx would otherwise hold events back. */
    http_add_field(exchange, "X-Accel-Buffering", "no");
    http_stream_begin(exchange, status, SSE_MEDIA_TYPE, HTTP_UNKNOWN_LENGTH);
}

void sse_open_record(struct http_exchange *exchange, const char *event, int64_t id)
{
    if (id != SSE_NO_ID)
        buffer_printf(&exchange->output, "id: %lld\n", (long long)id);
    buffer_printf(&exchange->output, "event: %s\ndata: ", event);
}

void sse_close_record(struct http_exchange *exchange)
{
    buffer_append(&exchange->output, bytes_of_text("\n\n"));
}

void sse_add_heartbeat(struct http_exchange *exchange)
{
    buffer_append(&exchange->output, bytes_of_text(": heartbeat\n\n"));
}
