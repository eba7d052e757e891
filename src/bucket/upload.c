/* Multipart uploads. */
#include "bucket/answer.h"
#include "bucket/request.h"

/* S3 takes 10,000 parts. With these they hold 2.4 TiB, and most uploads need little memory. */
#define FIRST_PART_SIZE (8 * MIB)
#define PARTS_OF_ONE_SIZE 1250

static int begin(struct upload *upload, struct error *err)
{
    auto_request struct request request = {"POST", upload->key,
                                           "uploads=", .root = "InitiateMultipartUploadResult"};

    if (request_send(upload->visit, &request, err) < 0)
        return error_pass(err);
    upload->id = text_copy(answer_field(request.answer, "UploadId"));
    buffer_printf(&upload->receipts, "<CompleteMultipartUpload>");
    return 0;
}

static int send_in_upload(struct upload *upload, struct request *request, struct error *err)
{
    int result = request_send(upload->visit, request, err);

    return result == -ENOENT
               ? bucket_refuse_unavailable(upload->visit->bucket, "it has dropped the upload", err)
               : result;
}

static int send_part(struct upload *upload, struct error *err)
{
    auto_buffer struct buffer query = {0};

    if (!upload->id && begin(upload, err) < 0)
        return error_pass(err);
    buffer_printf(&query, "partNumber=%d", ++upload->part_count);
    query_add(&query, "uploadId", upload->id);

    auto_request struct request request = {"PUT", upload->key, buffer_text(&query),
                                           .body = buffer_bytes(&upload->part)};
    if (send_in_upload(upload, &request, err) < 0)
        return error_pass(err);
    if (!*request.etag || strpbrk(request.etag, "<&"))
        return bucket_refuse_unavailable(upload->visit->bucket, "it gave a part no usable ETag",
                                         err);
    buffer_printf(&upload->receipts, "<Part><PartNumber>%d</PartNumber><ETag>%s</ETag></Part>",
                  upload->part_count, request.etag);
    upload->part.len = 0;
    return 0;
}

int upload_write(struct upload *upload, struct bytes bytes, struct error *err)
{
    for (struct bytes piece; bytes.len;) {
        size_t part_size = FIRST_PART_SIZE << (upload->part_count / PARTS_OF_ONE_SIZE);

        if (upload->part.len == part_size) {
            if (send_part(upload, err) < 0)
                return error_pass(err);
        } else if (bytes_take(&bytes, min_size(bytes.len, part_size - upload->part.len), &piece)) {
            buffer_append(&upload->part, piece);
        }
    }
    return 0;
}

int upload_finish(struct upload *upload, struct error *err)
{
    auto_buffer struct buffer query = {0};

    if (!upload->id)
        return bucket_put(upload->visit, upload->key, buffer_bytes(&upload->part), err);
    if (send_part(upload, err) < 0)
        return error_pass(err);
    buffer_printf(&upload->receipts, "</CompleteMultipartUpload>");
    query_add(&query, "uploadId", upload->id);

    auto_request struct request request = {"POST", upload->key, buffer_text(&query),
                                           .body = buffer_bytes(&upload->receipts),
                                           .root = "CompleteMultipartUploadResult"};
    if (send_in_upload(upload, &request, err) < 0)
        return error_pass(err);
    free(take_pointer(upload->id));
    return 0;
}

int bucket_abort_upload(const struct visit *visit, const char *key, const char *upload,
                        struct error *err)
{
    auto_buffer struct buffer query = {0};

    query_add(&query, "uploadId", upload);
    auto_request struct request request = {"DELETE", key, buffer_text(&query)};
    int result = request_send(visit, &request, err);
    return result == -ENOENT ? 0 : result;
}

void upload_free(struct upload *upload)
{
    struct visit brief = {upload->visit->bucket, .is_hurried = true};
    struct error ignored;

    if (upload->id)
        (void)bucket_abort_upload(&brief, upload->key, upload->id, &ignored);
    free(upload->id);
    buffer_free(&upload->part);
    buffer_free(&upload->receipts);
}
