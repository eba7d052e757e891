#include "node/bucket/migration.h"

#include "lib/base/log.h"
#include "node/bucket/bundle.h"
#include "node/bucket/entry.h"
#include "node/bucket/request.h"
#include "protocol/reasons.h"

#define PROGRESS_INTERVAL_MS 10000

struct migration {
    const struct bucket_session *session;
    int encrypted;
    int damaged;
};

static int read_document(const struct migration *migration, const char *object, struct buffer *into,
                         struct error *err)
{
    return request_get(migration->session, object, cipher_object_size(BUCKET_DOCUMENT_LIMIT), into,
                       err);
}

static int encrypt_document(struct migration *migration, const char *object, struct error *err)
{
    auto_buffer struct buffer content = {0};

    if (read_document(migration, object, &content, err) < 0)
        return error_pass(err);
    if (cipher_has_magic(buffer_bytes(&content)))
        return 0;
    if (bucket_put(migration->session, object, buffer_bytes(&content), err) < 0)
        return error_pass(err);
    migration->encrypted++;
    return 0;
}

struct copying {
    struct upload *upload;
    struct digester *digester;
};

static int copy_piece(void *context, struct bytes piece, struct error *err)
{
    struct copying *copying = context;

    digester_add(copying->digester, piece);
    return upload_write(copying->upload, piece, err);
}

/* The upload replaces the only copy, so it is finished only if all that was read is right. */
static int encrypt_data(struct migration *migration, const struct bundle_copy *copy,
                        const struct bundle_head *head, struct error *err)
{
    auto_free char *object = text_format("%s" BUNDLE_DATA, copy->key);
    int64_t size = head->bytes;
    auto_upload struct upload upload = {migration->session, object, size};
    char digest[DIGEST_SIZE];

    if (bundle_object_size(copy, BUNDLE_DATA) == cipher_object_size(size))
        return 0;

    struct copying copying = {&upload, digester_new()};
    int result = request_stream(migration->session, object, size, copy_piece, &copying, err);
    digester_end(copying.digester, digest);
    if (result < 0)
        return result;
    if (!text_equal(digest, head->sha256.hex))
        return bucket_refuse_damaged(object, "its digest is wrong", err);
    if (upload_finish(&upload, err) < 0)
        return error_pass(err);
    migration->encrypted++;
    return 0;
}

/* The head goes last, so one that is encrypted shows that the bundle is done. */
static int encrypt_bundle(struct migration *migration, const struct bundle_copy *copy,
                          struct error *err)
{
    auto_free char *head_object = text_format("%s" BUNDLE_HEAD, copy->key);
    auto_buffer struct buffer text = {0};
    auto_arena struct arena arena = {0};
    struct bundle_head head = {0};

    /* Nothing can use an upload that was cut off, but its data may be readable. */
    if (!bundle_is_whole(copy))
        return bundle_remove(migration->session, copy, err) < 0 ? error_pass(err) : 0;
    if (read_document(migration, head_object, &text, err) < 0)
        return error_pass(err);
    if (cipher_has_magic(buffer_bytes(&text)))
        return 0;
    if (bundle_head_decode(buffer_bytes(&text), &arena, &head, err) < 0)
        return bucket_refuse_damaged(head_object, "it is malformed", err);
    if (encrypt_data(migration, copy, &head, err) < 0)
        return error_pass(err);
    FOR_EACH (part, copy->objects) {
        auto_free char *object = text_format("%s%s", copy->key, part->suffix);

        if (!text_equal(part->suffix, BUNDLE_HEAD) && !text_equal(part->suffix, BUNDLE_DATA) &&
            encrypt_document(migration, object, err) < 0)
            return error_pass(err);
    }
    return encrypt_document(migration, head_object, err);
}

/* A damaged object is logged and skipped, so that one run names all of them. */
static int note_outcome(struct migration *migration, int result, struct error *err)
{
    if (result != -EBADMSG)
        return result;
    log_warning("%s", err->text);
    migration->damaged++;
    return 0;
}

static int encrypt_bundles(struct migration *migration, const char *prefix, struct error *err)
{
    int64_t progress_due = deadline_after(PROGRESS_INTERVAL_MS);
    auto_arena struct arena arena = {0};
    struct bundle_copy_list copies = {0};
    size_t done = 0;

    if (bundle_survey(migration->session, prefix, &arena, &copies, err) < 0)
        return error_pass(err);
    FOR_EACH (copy, copies) {
        if (note_outcome(migration, encrypt_bundle(migration, copy, err), err) < 0)
            return error_pass(err);
        done++;
        if (!deadline_left(progress_due)) {
            log_info("%s: %zu of %zu are done", prefix, done, copies.count);
            progress_due = deadline_after(PROGRESS_INTERVAL_MS);
        }
    }
    return 0;
}

static int encrypt_catalog(struct migration *migration, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct bucket_listing objects = {0};

    if (bucket_list_objects(migration->session, CATALOG_PREFIX, &arena, &objects, err) < 0)
        return error_pass(err);
    FOR_EACH (object, objects) {
        const char *key = object->key;

        if (entry_kind_of(key + strlen(CATALOG_PREFIX)) != ENTRY_UNKNOWN &&
            note_outcome(migration, encrypt_document(migration, key, err), err) < 0)
            return error_pass(err);
    }
    return 0;
}

int migration_encrypt_all(const struct bucket_session *session, struct error *err)
{
    static const char *const folders[] = {"assets/", "engines/", "snapshots/", "sandboxes/"};
    struct migration migration = {session};

    if (bundle_abort_uploads(session, 0, err) < 0)
        log_warning("unfinished uploads stay in the bucket, unencrypted: %s", err->text);
    if (encrypt_catalog(&migration, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (encrypt_bundles(&migration, folders[i], err) < 0)
            return error_pass(err);
    }
    if (migration.damaged)
        return error_refuse(err, EBADMSG, REASON_BUCKET_DAMAGED,
                            "%d of the bucket's objects are damaged, and are left as they are; put "
                            "good copies back or delete them, and run this again",
                            migration.damaged);
    return migration.encrypted;
}
