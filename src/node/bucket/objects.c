/* Whole objects, and lists of them. */
#include "node/bucket/request.h"
#include "protocol/bucket/any_document.h"

#define LIST_LIMIT 2000000
#define PAGE_LIMIT 20000
#define RANGE_SIZE (8 * MIB)
#define IF_NEW "If-None-Match: *"

static int put(const struct bucket_session *session, const char *key, const char *header,
               struct bytes body, struct error *err)
{
    auto_request struct request request = {"PUT", key, .header = header, .body = body};

    return request_send(session, &request, err);
}

static int put_encrypted(const struct bucket_session *session, const char *key, const char *header,
                         struct bytes content, struct error *err)
{
    auto_cipher struct cipher cipher = bucket_cipher(session->bucket, key);
    auto_buffer struct buffer object = {0};

    if (content.len > BUCKET_DOCUMENT_LIMIT)
        return error_say(err, EFBIG, "%s is over %d MiB", key, (int)(BUCKET_DOCUMENT_LIMIT / MIB));
    cipher_encrypt(&cipher, content, true, &object);
    return put(session, key, header, buffer_bytes(&object), err);
}

int bucket_put(const struct bucket_session *session, const char *key, struct bytes content,
               struct error *err)
{
    return put_encrypted(session, key, NULL, content, err);
}

static int get(const struct bucket_session *session, const char *key, const char *header,
               size_t limit, struct buffer *into, struct error *err)
{
    auto_request struct request request = {"GET", key, .header = header, .limit = limit,
                                           .content = *into};
    int result = request_send(session, &request, err);

    *into = request.content;
    request.content = (struct buffer){0};
    return result;
}

int request_get(const struct bucket_session *session, const char *key, size_t limit,
                struct buffer *into, struct error *err)
{
    return get(session, key, NULL, limit, into, err);
}

int request_stream(const struct bucket_session *session, const char *key, int64_t size,
                   bucket_sink *sink, void *context, struct error *err)
{
    auto_buffer struct buffer range = {0};

    for (int64_t offset = 0, end; offset < size; offset = end) {
        size_t length = min_size(RANGE_SIZE, size - offset);

        /* The last range asks for one byte more, which shows an object that is too long. */
        end = offset + (int64_t)length;
        auto_free char *header = text_format("Range: bytes=%lld-%lld", (long long)offset,
                                             (long long)(end == size ? end : end - 1));
        if (get(session, key, header, length, &range, err) < 0)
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

int bucket_get(const struct bucket_session *session, const char *key, struct buffer *into,
               struct error *err)
{
    auto_cipher struct cipher cipher = bucket_cipher(session->bucket, key);
    auto_buffer struct buffer object = {0};

    if (request_get(session, key, cipher_object_size(BUCKET_DOCUMENT_LIMIT), &object, err) < 0)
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

int bucket_stream(const struct bucket_session *session, const char *key, int64_t size,
                  bucket_sink *sink, void *context, struct error *err)
{
    auto_cipher struct cipher cipher = bucket_cipher(session->bucket, key);
    auto_buffer struct buffer content = {0};
    struct decryption decryption = {&cipher, &content, cipher_object_size(size), sink, context};

    return request_stream(session, key, decryption.bytes_left, decrypt_range, &decryption, err);
}

int bucket_delete(const struct bucket_session *session, const char *key, struct error *err)
{
    auto_request struct request request = {"DELETE", key};
    int result = request_send(session, &request, err);

    return result == -ENOENT ? 0 : result;
}

int bucket_decode(const char *key, struct bytes text, struct arena *arena, struct message ret,
                  struct error *err)
{
    if (document_decode(text, key, arena, ret, err) == 0)
        return 0;
    if (err->code == EPROTONOSUPPORT)
        return error_say(err, EPROTONOSUPPORT,
                         "a newer berth wrote the bucket's object %s; upgrade this node", key);

    struct any_document any = {0};
    bool is_document = any_document_decode(text, arena, &any, err) == 0;
    return bucket_refuse_damaged(
        key, is_document ? "it is malformed" : "it is no document of berth's", err);
}

int bucket_get_document(const struct bucket_session *session, const char *key, struct arena *arena,
                        struct message ret, struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (bucket_get(session, key, &text, err) < 0)
        return error_pass(err);
    return bucket_decode(key, buffer_bytes(&text), arena, ret, err);
}

int bucket_get_plain_document(const struct bucket_session *session, const char *key,
                              struct arena *arena, struct message ret, struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (request_get(session, key, BUCKET_DOCUMENT_LIMIT, &text, err) < 0)
        return error_pass(err);
    return bucket_decode(key, buffer_bytes(&text), arena, ret, err);
}

int bucket_put_document(const struct bucket_session *session, const char *key,
                        struct message document, enum bucket_writing writing, struct error *err)
{
    auto_buffer struct buffer text = {0};

    message_encode(document, ENCODE_COMPACT, &text);
    return put_encrypted(session, key, writing == BUCKET_CREATE ? IF_NEW : NULL,
                         buffer_bytes(&text), err);
}

int bucket_put_plain_document(const struct bucket_session *session, const char *key,
                              struct message document, enum bucket_writing writing,
                              struct error *err)
{
    auto_buffer struct buffer text = {0};

    message_encode(document, ENCODE_COMPACT, &text);
    return put(session, key, writing == BUCKET_CREATE ? IF_NEW : NULL, buffer_bytes(&text), err);
}

static void add_entries(const struct request *page, const char *own, const char *wanted,
                        struct arena *arena, struct bucket_listing *listing)
{
    FOR_EACH (item, page->answer.entries) {
        const char *time = item->last_modified ? item->last_modified : item->initiated;
        int64_t written_ms;

        if (!item->key || !text_starts_with(item->key, wanted))
            continue;

        struct bucket_object object = {arena_text(arena, item->key + strlen(own)),
                                       .etag = arena_text(arena, item->etag),
                                       .upload_id = arena_text(arena, item->upload_id)};
        if (!item->size || !text_to_integer(item->size, 0, MIB * GIB, &object.size))
            object.size = 0;
        if (time && clock_parse(time, &written_ms))
            object.age_ms =
                some_integer(page->date_ms > written_ms ? page->date_ms - written_ms : 0);
        LIST_ADD(arena, listing, object);
    }
}

/* The query for the page after last, or with NULL for the first page. */
static void describe_page(bool of_uploads, const char *prefix, const struct answer *last,
                          struct buffer *query)
{
    buffer_drop_front(query, query->len);
    query_add(query, of_uploads ? "uploads" : "list-type", of_uploads ? "" : "2");
    query_add(query, "prefix", prefix);
    if (last && of_uploads) {
        query_add(query, "key-marker", last->next_key_marker);
        query_add(query, "upload-id-marker", last->next_upload_id_marker);
    } else if (last) {
        query_add(query, "continuation-token", last->next_continuation_token);
    }
}

static int list_all(const struct bucket_session *session, bool of_uploads, const char *prefix,
                    struct arena *arena, struct bucket_listing *ret, struct error *err)
{
    const char *root = of_uploads ? "ListMultipartUploadsResult" : "ListBucketResult";
    const char *own = bucket_prefix(session->bucket);
    auto_free char *wanted = text_format("%s%s", own, prefix);
    auto_buffer struct buffer query = {0};
    struct bucket_listing listing = {0};

    describe_page(of_uploads, wanted, NULL, &query);
    for (int pages = 0; pages < PAGE_LIMIT && listing.count <= LIST_LIMIT; pages++) {
        auto_request struct request page = {"GET", NULL, buffer_text(&query), .root = root};

        if (request_send(session, &page, err) < 0)
            return error_pass(err);
        add_entries(&page, own, wanted, arena, &listing);
        if (!text_equal(page.answer.is_truncated, "true")) {
            *ret = listing;
            return 0;
        }
        describe_page(of_uploads, wanted, &page.answer, &query);
    }
    return error_say(err, E2BIG, "the bucket lists over %d objects or %d pages under %s",
                     LIST_LIMIT, PAGE_LIMIT, wanted);
}

int bucket_list_objects(const struct bucket_session *session, const char *prefix,
                        struct arena *arena, struct bucket_listing *ret, struct error *err)
{
    return list_all(session, false, prefix, arena, ret, err);
}

int bucket_list_uploads(const struct bucket_session *session, struct arena *arena,
                        struct bucket_listing *ret, struct error *err)
{
    return list_all(session, true, "", arena, ret, err);
}
