/* Multipart uploads. */
#include "node/bucket/request.h"

#define SMALLEST_PART (8 * MIB)
/* A part waits in memory, and a sandbox's worker can inflate size_limit with files of holes. This
 * still allows an object of over 2 TiB. */
#define LARGEST_PART (256 * MIB)
#define PART_COUNT_LIMIT 10000

/* Some servers, such as R2, want all parts but the last to be of one size. */
static size_t part_size_of(const struct upload *upload)
{
    int64_t size = (cipher_object_size(upload->size_limit) / PART_COUNT_LIMIT / MIB + 1) * MIB;

    return size > SMALLEST_PART ? min_size(size, LARGEST_PART) : SMALLEST_PART;
}

static int begin(struct upload *upload, struct error *err)
{
    auto_request struct request request = {"POST", upload->key,
                                           "uploads=", .root = "InitiateMultipartUploadResult"};

    if (request_send(upload->session, &request, err) < 0)
        return error_pass(err);
    upload->id = text_copy(request.answer.upload_id);
    buffer_printf(&upload->receipts, "<CompleteMultipartUpload>");
    return 0;
}

static int refuse_dropped(const struct upload *upload, struct error *err)
{
    return bucket_refuse_unavailable(upload->session->bucket, "it has dropped the upload", err);
}

/* Sends the first size bytes of upload->part as the next part. */
static int send_part(struct upload *upload, size_t size, struct error *err)
{
    auto_buffer struct buffer query = {0};

    if (!upload->id && begin(upload, err) < 0)
        return error_pass(err);
    buffer_printf(&query, "partNumber=%d", ++upload->part_count);
    query_add(&query, "uploadId", upload->id);

    auto_request struct request request = {"PUT", upload->key, buffer_text(&query),
                                           .body = bytes_of(upload->part.ptr, size)};
    if (request_send(upload->session, &request, err) < 0)
        return err->code == ENOENT ? refuse_dropped(upload, err) : error_pass(err);
    if (!*request.etag || strpbrk(request.etag, "<&"))
        return bucket_refuse_unavailable(upload->session->bucket, "it gave a part no usable ETag",
                                         err);
    buffer_printf(&upload->receipts, "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>",
                  upload->part_count, request.etag);
    upload->bytes_sent += (int64_t)size;
    buffer_drop_front(&upload->part, size);
    return 0;
}

/* Leaves at least one byte waiting, for the last part. */
static int add(struct upload *upload, struct bytes piece, bool is_last, struct error *err)
{
    size_t part_size = part_size_of(upload);

    if (!upload->cipher.name)
        upload->cipher = bucket_cipher(upload->session->bucket, upload->key);
    cipher_encrypt(&upload->cipher, piece, is_last, &upload->part);
    return upload->part.len > part_size ? send_part(upload, part_size, err) : 0;
}

int upload_write(struct upload *upload, struct bytes bytes, struct error *err)
{
    for (struct bytes piece;
         bytes.len && bytes_take(&bytes, min_size(bytes.len, CIPHER_CHUNK_SIZE), &piece);) {
        if (add(upload, piece, false, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* If an earlier attempt completed the upload and its answer was lost, the server no longer knows
 * the upload. The object itself then shows that it was completed. */
static int check_completed(const struct upload *upload, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct bucket_listing objects = {0};

    if (bucket_list_objects(upload->session, upload->key, &arena, &objects, err) < 0)
        return error_pass(err);
    return objects.count && text_equal(objects.items[0].key, upload->key) &&
                   objects.items[0].size == upload->bytes_sent
               ? 0
               : refuse_dropped(upload, err);
}

static int put_whole(const struct upload *upload, struct error *err)
{
    auto_request struct request request = {"PUT", upload->key, .body = buffer_bytes(&upload->part)};

    return request_send(upload->session, &request, err);
}

int upload_finish(struct upload *upload, struct error *err)
{
    auto_buffer struct buffer query = {0};

    if (add(upload, bytes_of("", 0), true, err) < 0)
        return error_pass(err);
    if (!upload->id)
        return put_whole(upload, err);
    if (send_part(upload, upload->part.len, err) < 0)
        return error_pass(err);
    buffer_printf(&upload->receipts, "</CompleteMultipartUpload>");
    query_add(&query, "uploadId", upload->id);

    auto_request struct request request = {"POST",
                                           upload->key,
                                           buffer_text(&query),
                                           .body = buffer_bytes(&upload->receipts),
                                           .root = "CompleteMultipartUploadResult",
                                           .is_slow = true};
    if (request_send(upload->session, &request, err) < 0 &&
        (err->code != ENOENT || check_completed(upload, err) < 0))
        return error_pass(err);
    free(take_pointer(upload->id));
    return 0;
}

int bucket_abort_upload(const struct bucket_session *session, const char *key, const char *upload,
                        struct error *err)
{
    auto_buffer struct buffer query = {0};

    query_add(&query, "uploadId", upload);
    auto_request struct request request = {"DELETE", key, buffer_text(&query)};
    int result = request_send(session, &request, err);
    return result == -ENOENT ? 0 : result;
}

void upload_free(struct upload *upload)
{
    struct bucket_session brief = {upload->session->bucket, .is_hurried = true};
    struct error ignored;

    if (upload->id)
        (void)bucket_abort_upload(&brief, upload->key, upload->id, &ignored);
    free(upload->id);
    cipher_free(&upload->cipher);
    buffer_free(&upload->part);
    buffer_free(&upload->receipts);
}
