/* An S3 client. Keys are relative to the configured prefix. A request is repeated while that may
 * help; what fails in the end is EAGAIN with REASON_BUCKET_UNAVAILABLE.
 *
 * All content is encrypted as node/bucket/cipher.h says. An object that is not, or that has been
 * changed, is refused with REASON_BUCKET_DAMAGED. */
#pragma once

#include "lib/config/config.h"
#include "node/bucket/cipher.h"
#include "protocol/codec/codec.h"

#define BUCKET_DOCUMENT_LIMIT (4 * MIB)

struct bucket;

/* Makes no request. The process must have no other threads: this takes the AWS variables out of the
 * environment, so that no child inherits them. */
int bucket_open(const struct config *config, const uint8_t cluster_key[CIPHER_KEY_SIZE],
                struct bucket **ret, struct error *err);
void bucket_close(struct bucket **bucket);
#define auto_bucket __attribute__((cleanup(bucket_close)))

/* One piece of work on a bucket. Any number can go on at once. */
struct bucket_session {
    struct bucket *bucket;
    bool is_hurried; /* one short attempt at each request, for a caller that can do without */
    bool (*is_canceled)(void *context); /* may be NULL */
    void *context;
};

/* Fails with ECANCELED and REASON_CANCELED if the work has been canceled. */
int bucket_session_check(const struct bucket_session *session, struct error *err);

int bucket_put(const struct bucket_session *session, const char *key, struct bytes content,
               struct error *err);
/* Replaces the buffer's content. ENOENT if there is no such object. */
int bucket_get(const struct bucket_session *session, const char *key, struct buffer *into,
               struct error *err);
/* Passes on, piece by piece, content that must have this size. */
typedef int bucket_sink(void *context, struct bytes piece, struct error *err);
int bucket_stream(const struct bucket_session *session, const char *key, int64_t size,
                  bucket_sink *sink, void *context, struct error *err);
/* A missing object is no error. */
int bucket_delete(const struct bucket_session *session, const char *key, struct error *err);

enum bucket_writing {
    BUCKET_REPLACE,
    BUCKET_CREATE, /* EEXIST if the key is taken, even by an earlier attempt of the same call */
};

/* A document of a newer format is refused with EPROTONOSUPPORT, and one that does not decode as
 * damaged. */
int bucket_get_document(const struct bucket_session *session, const char *key, struct arena *arena,
                        struct message ret, struct error *err);
int bucket_put_document(const struct bucket_session *session, const char *key,
                        struct message document, enum bucket_writing writing, struct error *err);
/* For the one document that is not encrypted, since it says whether the others are. */
int bucket_get_plain_document(const struct bucket_session *session, const char *key,
                              struct arena *arena, struct message ret, struct error *err);
int bucket_put_plain_document(const struct bucket_session *session, const char *key,
                              struct message document, enum bucket_writing writing,
                              struct error *err);
/* Decodes the content of the object key, and refuses it as bucket_get_document would. */
int bucket_decode(const char *key, struct bytes text, struct arena *arena, struct message ret,
                  struct error *err);

/* EBADMSG with REASON_BUCKET_DAMAGED. */
int bucket_refuse_damaged(const char *key, const char *how, struct error *err);

/* An object, or an unfinished multipart upload. */
struct bucket_object {
    const char *key;
    int64_t size;
    const char *etag, *upload_id;   /* either may be NULL */
    struct optional_integer age_ms; /* by the bucket's own clock */
};

struct bucket_listing {
    LIST_MEMBERS(struct bucket_object);
};

int bucket_list_objects(const struct bucket_session *session, const char *prefix,
                        struct arena *arena, struct bucket_listing *ret, struct error *err);
int bucket_list_uploads(const struct bucket_session *session, struct arena *arena,
                        struct bucket_listing *ret, struct error *err);
int bucket_abort_upload(const struct bucket_session *session, const char *key, const char *upload,
                        struct error *err);

/* An object of unknown length. It starts as {session, key, size_limit}, and goes in parts if it is
 * long. */
struct upload {
    const struct bucket_session *session;
    const char *key;
    int64_t size_limit; /* of the content; the size of the parts follows from it */
    struct cipher cipher;
    int64_t bytes_sent;
    char *id;
    int part_count;
    struct buffer part;
    struct buffer receipts;
};

int upload_write(struct upload *upload, struct bytes bytes, struct error *err);
int upload_finish(struct upload *upload, struct error *err);
/* Aborts the upload if it was not finished. */
void upload_free(struct upload *upload);
#define auto_upload __attribute__((cleanup(upload_free)))
