#include "server/api/gunzip.h"

#include "protocol/reasons.h"

#define GZIP_WINDOW (16 + MAX_WBITS)
#define PIECE_SIZE (64 * KIB)

void gunzip_free(struct gunzip *gunzip)
{
    if (gunzip->has_begun)
        (void)inflateEnd(&gunzip->stream);
}

static int refuse(struct error *err)
{
    return error_refuse(err, EINVAL, REASON_BAD_REQUEST, "the body is not whole gzip");
}

int gunzip_feed(struct gunzip *gunzip, struct bytes input,
                int (*take)(void *context, struct bytes piece, struct error *err), void *context,
                struct error *err)
{
    auto_free uint8_t *piece = alloc_resize(NULL, 1, PIECE_SIZE);
    z_stream *stream = &gunzip->stream;

    if (!input.len)
        return gunzip->is_whole ? 0 : refuse(err);
    if (!gunzip->has_begun && inflateInit2(stream, GZIP_WINDOW) != Z_OK)
        abort();
    gunzip->has_begun = true;
    stream->next_in = (uint8_t *)input.ptr;
    stream->avail_in = (uInt)input.len;
    do {
        if (gunzip->is_whole)
            (void)inflateReset(stream);
        stream->next_out = piece;
        stream->avail_out = PIECE_SIZE;

        int result = inflate(stream, Z_NO_FLUSH);
        if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
            return refuse(err);
        gunzip->is_whole = result == Z_STREAM_END;
        if (take(context, bytes_of(piece, PIECE_SIZE - stream->avail_out), err) < 0)
            return error_pass(err);
    } while (stream->avail_in || (!stream->avail_out && !gunzip->is_whole));
    return 0;
}
