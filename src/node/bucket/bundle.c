/* Uploads and downloads a bundle. */
#include "node/bucket/bundle.h"

#include <zstd.h>

#include "node/bucket/request.h"

/* The fastest level, which leaves the host's cores to the guests. */
#define COMPRESSION_LEVEL 1
#define WINDOW_LOG_LIMIT 24
#define PIECE_SIZE (256 * KIB)

char *bundle_new_key(const char *name)
{
    return text_format("%s/%s", name, uuid_new().text);
}

/* Writes the list into text, and returns its object's suffix, which the caller frees. */
static char *describe_pins(struct text_list pins, struct buffer *text)
{
    char digest[DIGEST_SIZE];

    bundle_pins_encode(&(struct bundle_pins){pins}, text);
    digest_of(buffer_bytes(text), digest);
    return text_format(BUNDLE_PINS "%s", digest);
}

int bundle_pin(const struct bucket_session *session, const char *key, struct text_list pins,
               struct error *err)
{
    auto_buffer struct buffer text = {0};
    auto_free char *suffix = describe_pins(pins, &text);
    auto_free char *object = text_format("%s%s", key, suffix);

    return bucket_put(session, object, buffer_bytes(&text), err);
}

struct sending {
    struct upload *upload;
    ZSTD_CCtx *compressor;
    struct digester *digester;
    uint8_t *piece;
    int64_t bytes, unpacked_bytes;
};

static int compress(struct sending *sending, struct bytes bytes, ZSTD_EndDirective directive,
                    struct error *err)
{
    ZSTD_inBuffer in = {bytes.ptr, bytes.len};
    size_t left;

    sending->unpacked_bytes += (int64_t)bytes.len;
    do {
        ZSTD_outBuffer out = {sending->piece, PIECE_SIZE};

        left = ZSTD_compressStream2(sending->compressor, &out, &in, directive);
        if (ZSTD_isError(left))
            return error_say(err, EIO, "compress: %s", ZSTD_getErrorName(left));
        digester_add(sending->digester, bytes_of(out.dst, out.pos));
        sending->bytes += (int64_t)out.pos;
        if (upload_write(sending->upload, bytes_of(out.dst, out.pos), err) < 0)
            return error_pass(err);
    } while (directive == ZSTD_e_end ? left > 0 : in.pos < in.size);
    return 0;
}

static int send_bytes(void *context, struct bytes bytes, struct error *err)
{
    struct sending *sending = context;

    /* Requests notice a cancellation too, but they are far apart if the data compresses well. */
    if (bytes.len == PIECE_SIZE && bucket_session_check(sending->upload->session, err) < 0)
        return error_pass(err);
    return compress(sending, bytes, ZSTD_e_continue, err);
}

int bundle_upload(const struct bucket_session *session, const char *key,
                  const struct archive_source *source, struct text_list pins,
                  struct bundle_head *ret, struct error *err)
{
    auto_free char *object = text_format("%s" BUNDLE_DATA, key);
    auto_free uint8_t *piece = alloc_zeroed(PIECE_SIZE);
    auto_upload struct upload upload = {session, object, archive_size_limit(source)};
    struct sending sending = {&upload, ZSTD_createCCtx(), digester_new(), piece};
    struct digest digest;

    if (!sending.compressor)
        abort();
    ZSTD_CCtx_setParameter(sending.compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    bool failed = archive_pack(source, send_bytes, &sending, err) < 0 ||
                  compress(&sending, bytes_of("", 0), ZSTD_e_end, err) < 0 ||
                  upload_finish(&upload, err) < 0;
    ZSTD_freeCCtx(sending.compressor);
    digester_end(sending.digester, digest.hex);
    if (failed)
        return error_pass(err);
    *ret = (struct bundle_head){sending.bytes, sending.unpacked_bytes, digest, pins};
    return 0;
}

int bundle_commit(const struct bucket_session *session, const char *key,
                  const struct bundle_head *head, struct error *err)
{
    auto_free char *object = text_format("%s" BUNDLE_HEAD, key);
    auto_buffer struct buffer text = {0};
    auto_free char *pins_suffix = head->pins.items ? describe_pins(head->pins, &text) : NULL;
    auto_arena struct arena arena = {0};
    struct bundle_copy_list copies = {0};

    if (bucket_put_document(session, object, bundle_head_message(head), BUCKET_REPLACE, err) < 0 ||
        bundle_survey(session, key, &arena, &copies, err) < 0)
        return error_pass(err);

    const struct bundle_copy *copy = bundle_copy_of(copies, key);
    if (!bundle_is_whole(copy) || bundle_is_doomed(copy) ||
        bundle_object_size(copy, BUNDLE_DATA) != cipher_object_size(head->bytes) ||
        (pins_suffix && bundle_object_size(copy, pins_suffix) < 0))
        return bucket_refuse_unavailable(
            session->bucket, "a collection took the upload for an abandoned one; try again", err);
    return 0;
}

int bundle_read_head(const struct bucket_session *session, const char *key, struct arena *arena,
                     struct bundle_head *ret, struct error *err)
{
    auto_free char *object = text_format("%s" BUNDLE_HEAD, key);

    return bucket_get_document(session, object, arena, bundle_head_target(ret), err);
}

struct receiving {
    struct unpacker *unpacker;
    ZSTD_DCtx *expander;
    struct digester *digester;
    int64_t room; /* what is left of the head's unpacked_bytes */
};

static int expand(void *context, struct bytes bytes, struct error *err)
{
    struct receiving *receiving = context;
    auto_free uint8_t *piece = alloc_zeroed(PIECE_SIZE);
    ZSTD_inBuffer in = {bytes.ptr, bytes.len};
    ZSTD_outBuffer out;

    digester_add(receiving->digester, bytes);
    do {
        out = (ZSTD_outBuffer){piece, PIECE_SIZE};
        if (ZSTD_isError(ZSTD_decompressStream(receiving->expander, &out, &in)))
            return error_say(err, EBADMSG, "it does not decompress");
        receiving->room -= (int64_t)out.pos;
        if (receiving->room < 0)
            return error_say(err, EBADMSG, "it holds more than its head says");
        if (unpacker_feed(receiving->unpacker, bytes_of(piece, out.pos), err) < 0)
            return error_pass(err);
    } while (in.pos < in.size || out.pos == out.size);
    return 0;
}

int bundle_download(const struct bucket_session *session, const char *key,
                    const struct bundle_head *head, int dir, const char *name, struct error *err)
{
    auto_free char *object = text_format("%s" BUNDLE_DATA, key);
    auto_unpacker struct unpacker unpacker = {dir, name, .file = -1};
    struct receiving receiving = {&unpacker, ZSTD_createDCtx(), digester_new(),
                                  head->unpacked_bytes};
    char digest[DIGEST_SIZE];

    if (!receiving.expander)
        abort();
    ZSTD_DCtx_setParameter(receiving.expander, ZSTD_d_windowLogMax, WINDOW_LOG_LIMIT);
    int result = bucket_stream(session, object, head->bytes, expand, &receiving, err);
    if (result == -ENOENT)
        result = error_say(err, EBADMSG, "it is missing");
    ZSTD_freeDCtx(receiving.expander);
    digester_end(receiving.digester, digest);
    if (result >= 0 && !text_equal(digest, head->sha256.hex))
        result = error_say(err, EBADMSG, "its digest is wrong");
    if (result >= 0)
        result = unpacker_finish(&unpacker, err);
    if (result == -EBADMSG && !*err->reason) {
        auto_free char *how = text_copy(err->text);
        return bucket_refuse_damaged(object, how, err);
    }
    return result;
}
