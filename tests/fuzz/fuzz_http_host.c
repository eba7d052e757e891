#include "gateway/inspector.h"

static int collect(void *hosts, struct bytes host, struct error *err)
{
    buffer_append(hosts, host);
    return 0;
}

static int inspect(struct bytes stream, size_t step, struct buffer *hosts)
{
    struct inspector inspector = {.check = {collect, hosts}};
    struct bytes piece;
    struct error err;
    int result = 0;

    while (result >= 0 && stream.len && bytes_take(&stream, min_size(step, stream.len), &piece))
        result = inspector_feed(&inspector, piece, &err);
    inspector_free(&inspector);
    return result;
}

/* Where the stream is cut must make no difference. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_buffer struct buffer hosts = {0};
    auto_buffer struct buffer same_hosts = {0};

    if (inspect(bytes_of(data, size), size, &hosts) !=
            inspect(bytes_of(data, size), 1, &same_hosts) ||
        !text_equal(buffer_text(&hosts), buffer_text(&same_hosts)))
        abort();
    return 0;
}
