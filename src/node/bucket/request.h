/* One signed request, repeated as need be. */
#pragma once

#include "node/bucket/answer.h"
#include "node/bucket/bucket.h"

#define ETAG_SIZE 128

struct request {
    const char *method;
    const char *key;    /* NULL for the bucket itself */
    const char *query;  /* encoded; may be NULL */
    const char *header; /* one more, or NULL */
    struct bytes body;
    size_t limit;     /* of an object's content; 0 if the answer is XML or empty */
    const char *root; /* the top element that the answer must have, or NULL */
    bool is_slow;     /* the server may work for minutes before it answers */

    struct buffer content;
    struct arena arena;   /* for the answer */
    struct answer answer; /* if root is given */
    char etag[ETAG_SIZE];
    int64_t date_ms; /* by the bucket's clock, or else by ours */
};

/* ENOENT for a missing object or upload, EEXIST for a failed condition, and EBADMSG for content
 * past the limit. */
int request_send(const struct bucket_session *session, struct request *request, struct error *err);
void request_free(struct request *request);
#define auto_request __attribute__((cleanup(request_free)))

/* Adds NAME=VALUE. */
void query_add(struct buffer *query, const char *name, const char *value);

/* These two give an object's bytes as the bucket has them, without decrypting. */
int request_get(const struct bucket_session *session, const char *key, size_t limit,
                struct buffer *into, struct error *err);
int request_stream(const struct bucket_session *session, const char *key, int64_t size,
                   bucket_sink *sink, void *context, struct error *err);

struct cipher bucket_cipher(const struct bucket *bucket, const char *key);
const char *bucket_prefix(const struct bucket *bucket);
int bucket_refuse_unavailable(const struct bucket *bucket, const char *why, struct error *err);
