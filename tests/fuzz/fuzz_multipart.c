/* A multipart body gives the same parts however it is cut into pieces. */
#include "lib/http/multipart.h"

static int begin(void *seen, const char *name, const char *filename, struct error *err)
{
    buffer_printf(seen, "<%s %s>", name, filename ? filename : "");
    return 0;
}

static int take(void *seen, struct bytes piece, struct error *err)
{
    buffer_append(seen, piece);
    return 0;
}

static int end(void *seen, struct error *err)
{
    return take(seen, bytes_of_text("</>"), err);
}

static bool parse(struct bytes body, size_t step, struct buffer *seen)
{
    auto_multipart struct multipart parser = {begin, take, end, seen};
    struct bytes piece = {0};
    struct error err;
    bool is_sound = multipart_begin(&parser, "multipart/form-data; boundary=b", &err) == 0;

    do
        is_sound = is_sound && bytes_take(&body, min_size(body.len, step), &piece) &&
                   multipart_feed(&parser, piece, &err) == 0;
    while (is_sound && piece.len);
    return is_sound;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_buffer struct buffer body = {0}, whole = {0}, pieced = {0};

    buffer_printf(&body, "--b\r\nContent-Disposition: form-data; ");
    buffer_append(&body, bytes_of(data, size));
    if (parse(buffer_bytes(&body), SIZE_MAX, &whole) && parse(buffer_bytes(&body), 3, &pieced) &&
        (whole.len != pieced.len || memcmp(whole.ptr, pieced.ptr, whole.len) != 0))
        abort();
    return 0;
}
