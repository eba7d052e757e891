/* Whole objects, and lists of them. */
#include "node/bucket/answer.h"
#include "node/bucket/request.h"

#define LIST_LIMIT 2000000
#define PAGE_LIMIT 20000
#define RANGE_SIZE (8 * MIB)
#define IF_NEW "If-None-Match: *"

static int put(const struct visit *visit, const char *key, const char *header, struct bytes body,
               struct error *err)
{
    auto_request struct request request = {"PUT", key, .header = header, .body = body};

    return request_send(visit, &request, err);
}

static int put_encrypted(const struct visit *visit, const char *key, const char *header,
                         struct bytes content, struct error *err)
{
    auto_cipher struct cipher cipher = bucket_cipher(visit->bucket, key);
    auto_buffer struct buffer object = {0};

    if (content.len > BUCKET_DOCUMENT_LIMIT)
        return error_say(err, EFBIG, "%s is over %d MiB", key, (int)(BUCKET_DOCUMENT_LIMIT / MIB));
    cipher_encrypt(&cipher, content, true, &object);
    return put(visit, key, header, buffer_bytes(&object), err);
}

int bucket_put(const struct visit *visit, const char *key, struct bytes content, struct error *err)
{
    return put_encrypted(visit, key, NULL, content, err);
}

static int get(const struct visit *visit, const char *key, const char *header, size_t limit,
               struct buffer *into, struct error *err)
{
    struct request request = {"GET", key, .header = header, .limit = limit, .content = *into};
    int result = request_send(visit, &request, err);

    *into = request.content;
    return result;
}

int request_get(const struct visit *visit, const char *key, size_t limit, struct buffer *into,
                struct error *err)
{
    return get(visit, key, NULL, limit, into, err);
}

int request_stream(const struct visit *visit, const char *key, int64_t size, bucket_sink *sink,
                   void *context, struct error *err)
{
    auto_buffer struct buffer range = {0};

    for (int64_t offset = 0, end; offset < size; offset = end) {
        size_t length = min_size(RANGE_SIZE, size - offset);

        /* The last range asks for one byte more, which shows an object that is too long. */
        end = offset + (int64_t)length;
        auto_free char *header = text_format("Range: bytes=%lld-%lld", (long long)offset,
                                             (long long)(end == size ? end : end - 1));
        if (get(visit, key, header, length, &range, err) < 0)
            return error_pass(err);
        if (range.len != length)
            return bucket_refuse_damaged(key, "it is too short", err);
        if (sink(context, buffer_bytes(&range), err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int decrypt(struct cipher *cipher, struct bytes piece, bool is_last, struct buffer *into,
                   struct error *err)
{
    struct error fault;

    into->len = 0;
    if (cipher_decrypt(cipher, piece, is_last, into, &fault) < 0)
        return bucket_refuse_damaged(cipher->name, fault.text, err);
    return 0;
}

int bucket_get(const struct visit *visit, const char *key, struct buffer *into, struct error *err)
{
    auto_cipher struct cipher cipher = bucket_cipher(visit->bucket, key);
    auto_buffer struct buffer object = {0};

    if (request_get(visit, key, cipher_object_size(BUCKET_DOCUMENT_LIMIT), &object, err) < 0)
        return error_pass(err);
    return decrypt(&cipher, buffer_bytes(&object), true, into, err);
}

struct decryption {
    struct cipher *cipher;
    struct buffer *content;
    int64_t bytes_left;
    bucket_sink *sink;
    void *context;
};

static int decrypt_range(void *context, struct bytes range, struct error *err)
{
    struct decryption *decryption = context;

    decryption->bytes_left -= (int64_t)range.len;
    if (decrypt(decryption->cipher, range, !decryption->bytes_left, decryption->content, err) < 0)
        return error_pass(err);
    return decryption->sink(decryption->context, buffer_bytes(decryption->content), err);
}

int bucket_stream(const struct visit *visit, const char *key, int64_t size, bucket_sink *sink,
                  void *context, struct error *err)
{
    auto_cipher struct cipher cipher = bucket_cipher(visit->bucket, key);
    auto_buffer struct buffer content = {0};
    struct decryption decryption = {&cipher, &content, cipher_object_size(size), sink, context};

    return request_stream(visit, key, decryption.bytes_left, decrypt_range, &decryption, err);
}

int bucket_delete(const struct visit *visit, const char *key, struct error *err)
{
    auto_request struct request request = {"DELETE", key};
    int result = request_send(visit, &request, err);

    return result == -ENOENT ? 0 : result;
}

static int parse_document(const char *key, struct bytes text, int newest_format, json_t **ret,
                          struct error *err)
{
    auto_json json_t *document = NULL;

    (void)json_parse(text, &document, err);
    int64_t format = json_get_integer(document, "format", 0);
    if (format < 1)
        return bucket_refuse_damaged(key, "it is no document of berth's", err);
    if (format > newest_format)
        return error_say(err, EPROTONOSUPPORT,
                         "a newer berth wrote the bucket's object %s; upgrade this node", key);
    *ret = take_pointer(document);
    return 0;
}

int bucket_get_json(const struct visit *visit, const char *key, int newest_format, json_t **ret,
                    struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (bucket_get(visit, key, &text, err) < 0)
        return error_pass(err);
    return parse_document(key, buffer_bytes(&text), newest_format, ret, err);
}

int bucket_get_plain_json(const struct visit *visit, const char *key, int newest_format,
                          json_t **ret, struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (request_get(visit, key, BUCKET_DOCUMENT_LIMIT, &text, err) < 0)
        return error_pass(err);
    return parse_document(key, buffer_bytes(&text), newest_format, ret, err);
}

static int put_json(const struct visit *visit, const char *key, const char *header,
                    const json_t *value, struct error *err)
{
    auto_buffer struct buffer text = {0};

    json_append_to(&text, value);
    return put_encrypted(visit, key, header, buffer_bytes(&text), err);
}

int bucket_put_json(const struct visit *visit, const char *key, const json_t *value,
                    struct error *err)
{
    return put_json(visit, key, NULL, value, err);
}

int bucket_put_new_json(const struct visit *visit, const char *key, const json_t *value,
                        struct error *err)
{
    return put_json(visit, key, IF_NEW, value, err);
}

int bucket_put_plain_json(const struct visit *visit, const char *key, const json_t *value,
                          bool replaces, struct error *err)
{
    auto_buffer struct buffer text = {0};

    json_append_to(&text, value);
    return put(visit, key, replaces ? NULL : IF_NEW, buffer_bytes(&text), err);
}

/* How S3 words one kind of list. */
struct list_kind {
    const char *opening, *version, *root, *time;
    const char *marks[2][2]; /* a field of one page, and the parameter that asks for the next */
};

static void add_items(const struct request *page, const struct list_kind *kind, const char *own,
                      const char *wanted, json_t *list)
{
    json_t *item;
    size_t i;

    json_array_foreach (json_object_get(page->answer, "items"), i, item) {
        const char *key = json_get_text(item, "Key", "");
        json_t *age = NULL;
        int64_t size, written_ms;

        if (!text_starts_with(key, wanted))
            continue;
        if (!text_to_integer(json_get_text(item, "Size", ""), 0, MIB * GIB, &size))
            size = 0;
        if (clock_parse(json_get_text(item, kind->time, ""), &written_ms))
            age = json_integer(page->date_ms > written_ms ? page->date_ms - written_ms : 0);
        json_array_append_new(list, json_pack("{ss sI sO* sO* so*}", "key", key + strlen(own),
                                              "size", (json_int_t)size, "etag",
                                              json_object_get(item, "ETag"), "upload",
                                              json_object_get(item, "UploadId"), "age_ms", age));
    }
}

static int list_all(const struct visit *visit, const struct list_kind *kind, const char *prefix,
                    json_t **ret, struct error *err)
{
    const char *own = bucket_prefix(visit->bucket);
    auto_free char *wanted = text_format("%s%s", own, prefix);
    auto_json json_t *list = json_array();
    auto_json json_t *last = NULL;

    for (int pages = 0; pages < PAGE_LIMIT && json_array_size(list) <= LIST_LIMIT; pages++) {
        auto_buffer struct buffer query = {0};

        query_add(&query, kind->opening, kind->version);
        query_add(&query, "prefix", wanted);
        for (size_t i = 0; last && i < COUNT_OF(kind->marks) && kind->marks[i][0]; i++)
            query_add(&query, kind->marks[i][1], answer_field(last, kind->marks[i][0]));

        auto_request struct request page = {"GET", NULL, buffer_text(&query), .root = kind->root};
        if (request_send(visit, &page, err) < 0)
            return error_pass(err);
        add_items(&page, kind, own, wanted, list);
        if (!text_equal(answer_field(page.answer, "IsTruncated"), "true")) {
            *ret = take_pointer(list);
            return 0;
        }
        json_decref(last);
        last = take_pointer(page.answer);
    }
    return error_say(err, E2BIG, "the bucket lists over %d objects or %d pages under %s",
                     LIST_LIMIT, PAGE_LIMIT, wanted);
}

int bucket_list(const struct visit *visit, const char *prefix, json_t **ret, struct error *err)
{
    static const struct list_kind objects = {"list-type",
                                             "2",
                                             "ListBucketResult",
                                             "LastModified",
                                             {{"NextContinuationToken", "continuation-token"}}};

    return list_all(visit, &objects, prefix, ret, err);
}

int bucket_list_uploads(const struct visit *visit, json_t **ret, struct error *err)
{
    static const struct list_kind uploads = {
        "uploads",
        "",
        "ListMultipartUploadsResult",
        "Initiated",
        {{"NextKeyMarker", "key-marker"}, {"NextUploadIdMarker", "upload-id-marker"}}};

    return list_all(visit, &uploads, "", ret, err);
}
