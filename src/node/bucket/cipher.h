/* The encryption of the bucket's objects. No I/O. An object is
 *
 *   CIPHER_MAGIC, 8 bytes, of which the last is the format
 *   a random salt, 32 bytes
 *   chunks, each with a 16-byte tag
 *
 * Each chunk holds CIPHER_CHUNK_SIZE bytes of content, except the last, which holds fewer and may
 * be empty. Chunks are encrypted with AES-256-GCM. The key is HKDF-SHA256 of the cluster's key and
 * the salt, with CIPHER_MAGIC and the object's name as the info, so an object opens under no other
 * name. The 12-byte nonce is the chunk's number and then a byte that is 1 for the last chunk, so
 * chunks cannot be moved, repeated or cut off. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

#define CIPHER_MAGIC "\211berth\n\002"
#define CIPHER_KEY_SIZE 32
#define CIPHER_CHUNK_SIZE (64 * KIB)

/* One object on its way in or out. It starts as {cluster_key, name}, which are borrowed. */
struct cipher {
    const uint8_t *cluster_key;
    const char *name;
    struct evp_cipher_ctx_st *context; /* NULL until the salt is known */
    uint64_t chunk_count;
    struct buffer pending;
};

#define auto_cipher __attribute__((cleanup(cipher_free)))

void cipher_free(struct cipher *cipher);

/* Both take the input in pieces of any size, and append to the buffer what is complete. */
void cipher_encrypt(struct cipher *cipher, struct bytes piece, bool is_last, struct buffer *into);
/* Gives only content that is authentic, but the content is whole only once the last piece has been
 * accepted. EBADMSG says what is wrong, without the object's name. */
int cipher_decrypt(struct cipher *cipher, struct bytes piece, bool is_last, struct buffer *into,
                   struct error *err);

int64_t cipher_object_size(int64_t content_size);
/* Whether an object that starts with these bytes claims to be encrypted. */
bool cipher_has_magic(struct bytes start);
