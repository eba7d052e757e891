/* A parcel's way in and out. */
#include "node/bucket/parcel.h"

#include <zstd.h>

#include "lib/base/uuid.h"
#include "lib/image/catalog.h"
#include "node/bucket/request.h"

/* The host's cores are for the guests. */
#define COMPRESSION_LEVEL 1
#define WINDOW_LOG_LIMIT 24
#define PIECE_SIZE (256 * KIB)
/* The largest object that S3 takes. */
#define DATA_LIMIT (5 * KIB * GIB)

char *parcel_new_key(const char *name)
{
    return text_format("%s/%s", name, uuid_new().text);
}

/* Gives the object's suffix, for the caller to free. */
static char *describe_pins(const json_t *pins, struct buffer *text)
{
    auto_json json_t *document = json_pack("{si sO}", "format", PARCEL_FORMAT, "pins", pins);
    char digest[DIGEST_SIZE];

    json_append_to(text, document);
    digest_of(buffer_bytes(text), digest);
    return text_format(PARCEL_PINS "%s", digest);
}

int parcel_pin(const struct visit *visit, const char *key, const json_t *pins, struct error *err)
{
    auto_buffer struct buffer text = {0};
    auto_free char *suffix = describe_pins(pins, &text);
    auto_free char *object = text_format("%s%s", key, suffix);

    return bucket_put(visit, object, buffer_bytes(&text), err);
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

    /* Data that compresses well goes on for long between two requests. */
    if (bytes.len == PIECE_SIZE && visit_check(sending->upload->visit, err) < 0)
        return error_pass(err);
    return compress(sending, bytes, ZSTD_e_continue, err);
}

int parcel_upload(const struct visit *visit, const char *key, const struct archive_source *source,
                  const json_t *pins, json_t **ret_head, struct error *err)
{
    auto_free char *object = text_format("%s" PARCEL_DATA, key);
    auto_free uint8_t *piece = alloc_zeroed(PIECE_SIZE);
    auto_upload struct upload upload = {visit, object, archive_size_limit(source)};
    struct sending sending = {&upload, ZSTD_createCCtx(), digester_new(), piece};
    char digest[DIGEST_SIZE];

    if (!sending.compressor)
        abort();
    ZSTD_CCtx_setParameter(sending.compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    bool failed = archive_pack(source, send_bytes, &sending, err) < 0 ||
                  compress(&sending, bytes_of("", 0), ZSTD_e_end, err) < 0 ||
                  upload_finish(&upload, err) < 0;
    ZSTD_freeCCtx(sending.compressor);
    digester_end(sending.digester, digest);
    if (failed)
        return error_pass(err);
    *ret_head = json_pack("{si sI sI ss sO*}", "format", PARCEL_FORMAT, "bytes",
                          (json_int_t)sending.bytes, "unpacked_bytes",
                          (json_int_t)sending.unpacked_bytes, "sha256", digest, "pins", pins);
    return 0;
}

int parcel_commit(const struct visit *visit, const char *key, const json_t *head, struct error *err)
{
    const json_t *pins = json_object_get(head, "pins");
    auto_free char *object = text_format("%s" PARCEL_HEAD, key);
    auto_buffer struct buffer text = {0};
    auto_free char *pins_suffix = pins ? describe_pins(pins, &text) : NULL;
    auto_json json_t *copies = NULL;

    if (bucket_put_json(visit, object, head, err) < 0 ||
        parcel_survey(visit, key, &copies, err) < 0)
        return error_pass(err);

    const json_t *copy = json_object_get(copies, key);
    if (!parcel_is_whole(copy) || parcel_is_doomed(copy) ||
        parcel_object_size(copy, PARCEL_DATA) !=
            cipher_object_size(json_get_integer(head, "bytes", 0)) ||
        (pins && parcel_object_size(copy, pins_suffix) < 0))
        return bucket_refuse_unavailable(
            visit->bucket, "a collection took the upload for an abandoned one; try again", err);
    return 0;
}

void parcel_abandon(const struct visit *visit, const char *key)
{
    struct visit brief = {visit->bucket, .is_hurried = true};
    auto_json json_t *copies = NULL;
    struct error ignored;

    /* Once it is whole, another node may count on it. */
    if (parcel_survey(&brief, key, &copies, &ignored) >= 0 && json_object_get(copies, key) &&
        !parcel_is_whole(json_object_get(copies, key)))
        (void)parcel_remove(&brief, json_object_get(copies, key), &ignored);
}

int parcel_delete(const struct visit *visit, const char *key, struct error *err)
{
    auto_json json_t *copies = NULL;

    if (parcel_survey(visit, key, &copies, err) < 0 ||
        parcel_remove(visit, json_object_get(copies, key), err) < 0)
        return error_pass(err);
    return 0;
}

int parcel_check_head(const char *object, const json_t *head, struct error *err)
{
    int64_t bytes = json_get_integer(head, "bytes", 0);

    if (bytes < 1 || bytes > DATA_LIMIT || json_get_integer(head, "unpacked_bytes", 0) < 1 ||
        !digest_is_valid(json_get_text(head, "sha256", NULL)) ||
        json_array_size(json_object_get(head, "pins")) > PARCEL_PIN_LIMIT)
        return bucket_refuse_damaged(object, "it is malformed", err);
    return 0;
}

int parcel_read_head(const struct visit *visit, const char *key, json_t **ret, struct error *err)
{
    auto_free char *object = text_format("%s" PARCEL_HEAD, key);
    auto_json json_t *head = NULL;

    if (bucket_get_json(visit, object, PARCEL_FORMAT, &head, err) < 0 ||
        parcel_check_head(object, head, err) < 0)
        return error_pass(err);
    *ret = take_pointer(head);
    return 0;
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

int parcel_download(const struct visit *visit, const char *key, const json_t *head, int dir,
                    const char *name, struct error *err)
{
    auto_free char *object = text_format("%s" PARCEL_DATA, key);
    auto_unpacker struct unpacker unpacker = {dir, name, .file = -1};
    struct receiving receiving = {&unpacker, ZSTD_createDCtx(), digester_new(),
                                  json_get_integer(head, "unpacked_bytes", 0)};
    char digest[DIGEST_SIZE];

    if (!receiving.expander)
        abort();
    ZSTD_DCtx_setParameter(receiving.expander, ZSTD_d_windowLogMax, WINDOW_LOG_LIMIT);
    int result =
        bucket_stream(visit, object, json_get_integer(head, "bytes", 0), expand, &receiving, err);
    if (result == -ENOENT)
        result = error_say(err, EBADMSG, "it is missing");
    ZSTD_freeDCtx(receiving.expander);
    digester_end(receiving.digester, digest);
    if (result >= 0 && !text_equal(digest, json_get_text(head, "sha256", NULL)))
        result = error_say(err, EBADMSG, "its digest is wrong");
    if (result >= 0)
        result = unpacker_finish(&unpacker, err);
    if (result == -EBADMSG && !*err->reason) {
        auto_free char *how = text_copy(err->text);
        return bucket_refuse_damaged(object, how, err);
    }
    return result;
}
