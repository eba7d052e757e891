#include "gateway/body_filter.h"

#define SECRET "abcdefgh"

/* The first byte chooses the head, and the second the size of the pieces. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const fields[][2] = {
        {"Content-Type", "text/plain"},  {"Content-Encoding", "gzip"},
        {"Content-Encoding", "deflate"}, {"Content-Encoding", "br"},
        {"Content-Encoding", "zstd"},    {"Content-Type", "application/grpc"},
        {"Upgrade", "websocket"}};
    static struct needles needles;
    struct bytes body = bytes_of(data, size), choice, piece;
    auto_buffer struct buffer out = {0};
    struct body_filter filter = {0};
    struct http_message head = {0};
    struct error err;
    int result = 0;

    if (!bytes_take(&body, 2, &choice))
        return 0;
    if (!needles.count)
        needles_add(&needles, SECRET);

    size_t kind = (data[0] & 127) % COUNT_OF(fields);
    auto_free char *length = text_format("%zu", body.len);
    head.status = text_equal(fields[kind][0], "Upgrade") ? 101 : 200;
    http_message_set(&head, fields[kind][0], fields[kind][1]);
    if (data[0] & 128)
        http_message_set(&head, "Content-Length", length);
    body_filter_begin(&filter, &needles, &head, &out);
    while (result >= 0 && body.len && bytes_take(&body, min_size(data[1] + 1, body.len), &piece))
        result = body_filter_feed(&filter, piece, &err);
    if (result >= 0)
        (void)body_filter_end(&filter, &err);
    if ((filter.mode == BODY_PLAIN || filter.mode == BODY_DECODED) &&
        memmem(buffer_text(&out), out.len, SECRET, strlen(SECRET)))
        abort();
    body_filter_free(&filter);
    http_message_free(&head);
    return 0;
}
