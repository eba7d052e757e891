#include "gateway/decoder.h"

#include <brotli/decode.h>
#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#define PIECE_SIZE (32 * KIB)
/* With these window bits, zlib accepts both a gzip header and a zlib header. */
#define EITHER_HEADER (MAX_WBITS + 32)
#define ZSTD_WINDOW_BITS 24

struct decoder {
    /* Consumes input and sets *length to what it wrote. False if the input is damaged. */
    bool (*step)(struct decoder *decoder, struct bytes *input, uint8_t *piece, size_t *length);
    bool at_end;
    bool may_be_bare; /* some servers send deflate with no header */
    z_stream zlib;
    BrotliDecoderState *brotli;
    ZSTD_DStream *zstd;
};

static bool step_zlib(struct decoder *decoder, struct bytes *input, uint8_t *piece, size_t *length)
{
    z_stream *stream = &decoder->zlib;

    if (decoder->may_be_bare && input->len && (input->ptr[0] & 0x8f) != Z_DEFLATED)
        (void)inflateReset2(stream, -MAX_WBITS);
    decoder->may_be_bare &= !input->len;
    /* A gzip file can have several members. */
    if (decoder->at_end && input->len)
        (void)inflateReset(stream);
    stream->next_in = input->ptr;
    stream->avail_in = (uInt)input->len;
    stream->next_out = piece;
    stream->avail_out = PIECE_SIZE;

    int result = inflate(stream, Z_NO_FLUSH);
    *input = bytes_of(stream->next_in, stream->avail_in);
    *length = PIECE_SIZE - stream->avail_out;
    decoder->at_end = result == Z_STREAM_END;
    return result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR;
}

static bool step_brotli(struct decoder *decoder, struct bytes *input, uint8_t *piece,
                        size_t *length)
{
    size_t room = PIECE_SIZE;
    BrotliDecoderResult result = BrotliDecoderDecompressStream(decoder->brotli, &input->len,
                                                               &input->ptr, &room, &piece, NULL);

    *length = PIECE_SIZE - room;
    decoder->at_end = result == BROTLI_DECODER_RESULT_SUCCESS;
    return result != BROTLI_DECODER_RESULT_ERROR && !(decoder->at_end && input->len);
}

static bool step_zstd(struct decoder *decoder, struct bytes *input, uint8_t *piece, size_t *length)
{
    ZSTD_inBuffer in = {input->ptr, input->len, 0};
    ZSTD_outBuffer out = {piece, PIECE_SIZE, 0};
    size_t result = ZSTD_decompressStream(decoder->zstd, &out, &in);

    *input = bytes_of(input->ptr + in.pos, input->len - in.pos);
    *length = out.pos;
    if (in.pos || out.pos)
        decoder->at_end = result == 0;
    return !ZSTD_isError(result);
}

struct decoder *decoder_new(const char *encoding)
{
    auto_free struct decoder *decoder = alloc_zeroed(sizeof(*decoder));
    bool is_ready = true;

    decoder->may_be_bare = strcasecmp(encoding, "deflate") == 0;
    if (decoder->may_be_bare || strcasecmp(encoding, "gzip") == 0 ||
        strcasecmp(encoding, "x-gzip") == 0) {
        decoder->step = step_zlib;
        is_ready = inflateInit2(&decoder->zlib, EITHER_HEADER) == Z_OK;
    } else if (strcasecmp(encoding, "br") == 0) {
        decoder->step = step_brotli;
        is_ready = (decoder->brotli = BrotliDecoderCreateInstance(NULL, NULL, NULL)) != NULL;
    } else if (strcasecmp(encoding, "zstd") == 0) {
        decoder->step = step_zstd;
        decoder->zstd = ZSTD_createDStream();
        is_ready = decoder->zstd && !ZSTD_isError(ZSTD_DCtx_setParameter(
                                        decoder->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_BITS));
    }
    if (!is_ready)
        abort();
    return decoder->step ? take_pointer(decoder) : NULL;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    (void)inflateEnd(&decoder->zlib);
    BrotliDecoderDestroyInstance(decoder->brotli);
    (void)ZSTD_freeDStream(decoder->zstd);
    free(decoder);
}

int decoder_feed(struct decoder *decoder, struct bytes input, decoder_sink *take, void *context,
                 struct error *err)
{
    uint8_t piece[PIECE_SIZE];

    for (size_t total = 0, length = 0; input.len || length == PIECE_SIZE; total += length) {
        if (total > DECODER_OUTPUT_LIMIT)
            return error_say(err, EFBIG, "the response expands too much to be checked for secrets");
        length = 0;
        bool is_sound = decoder->step(decoder, &input, piece, &length);
        take(context, bytes_of(piece, length));
        if (!is_sound)
            return error_say(err, EBADMSG, "the response's compression is damaged");
    }
    return 0;
}

bool decoder_is_at_end(const struct decoder *decoder)
{
    return decoder->at_end;
}
