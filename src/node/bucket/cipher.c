#include "node/bucket/cipher.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>

#include "lib/base/io.h"

#define MAGIC_SIZE 8
#define SALT_SIZE 32
#define HEADER_SIZE (MAGIC_SIZE + SALT_SIZE)
#define NONCE_SIZE 12
#define TAG_SIZE 16

void cipher_free(struct cipher *cipher)
{
    EVP_CIPHER_CTX_free(take_pointer(cipher->context));
    buffer_free(&cipher->pending);
}

int64_t cipher_object_size(int64_t content_size)
{
    return HEADER_SIZE + content_size + (content_size / CIPHER_CHUNK_SIZE + 1) * TAG_SIZE;
}

bool cipher_has_magic(struct bytes start)
{
    struct bytes magic;

    return bytes_take(&start, MAGIC_SIZE, &magic) && !memcmp(magic.ptr, CIPHER_MAGIC, MAGIC_SIZE);
}

/* OpenSSL fails here only if it is out of memory. */
static void derive_key(struct cipher *cipher, const uint8_t salt[SALT_SIZE], bool encrypts)
{
    auto_free char *info = text_format("%s%s", CIPHER_MAGIC, cipher->name);
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)cipher->cluster_key,
                                          CIPHER_KEY_SIZE),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_SALT, (void *)salt, SALT_SIZE),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, info, strlen(info)),
        OSSL_PARAM_construct_end(),
    };
    EVP_KDF *hkdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
    EVP_KDF_CTX *derivation = EVP_KDF_CTX_new(hkdf);
    uint8_t key[CIPHER_KEY_SIZE];

    cipher->context = EVP_CIPHER_CTX_new();
    if (!derivation || !cipher->context ||
        EVP_KDF_derive(derivation, key, sizeof(key), parameters) <= 0 ||
        !EVP_CipherInit_ex(cipher->context, EVP_aes_256_gcm(), NULL, key, NULL, encrypts))
        abort();
    explicit_bzero(key, sizeof(key));
    EVP_KDF_CTX_free(derivation);
    EVP_KDF_free(hkdf);
}

/* Runs the next chunk's bytes through the cipher, and leaves its tag to the caller. */
static void run_chunk(struct cipher *cipher, struct bytes chunk, uint8_t *output)
{
    uint8_t nonce[NONCE_SIZE] = {[NONCE_SIZE - 1] = chunk.len < CIPHER_CHUNK_SIZE};
    int length;

    store_integer(nonce + NONCE_SIZE - 1 - sizeof(uint64_t), sizeof(uint64_t),
                  cipher->chunk_count++);
    if (!EVP_CipherInit_ex(cipher->context, NULL, NULL, NULL, nonce, -1) ||
        (chunk.len &&
         !EVP_CipherUpdate(cipher->context, output, &length, chunk.ptr, (int)chunk.len)))
        abort();
}

/* Moves input to the pending bytes. True once those have the wanted size. */
static bool fill(struct cipher *cipher, struct bytes *in, size_t wanted)
{
    struct bytes taken;

    if (in->len && bytes_take(in, min_size(in->len, wanted - cipher->pending.len), &taken))
        buffer_append(&cipher->pending, taken);
    return cipher->pending.len == wanted;
}

static void encrypt_pending(struct cipher *cipher, struct buffer *into)
{
    size_t size = cipher->pending.len;
    uint8_t *output = buffer_reserve(into, size + TAG_SIZE);
    int length;

    run_chunk(cipher, buffer_bytes(&cipher->pending), output);
    if (!EVP_CipherFinal_ex(cipher->context, output + size, &length) ||
        !EVP_CIPHER_CTX_ctrl(cipher->context, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, output + size))
        abort();
    buffer_commit(into, size + TAG_SIZE);
    cipher->pending.len = 0;
}

void cipher_encrypt(struct cipher *cipher, struct bytes piece, bool is_last, struct buffer *into)
{
    if (!cipher->context) {
        uint8_t salt[SALT_SIZE];

        random_fill(salt, sizeof(salt));
        derive_key(cipher, salt, true);
        buffer_append(into, bytes_of(CIPHER_MAGIC, MAGIC_SIZE));
        buffer_append(into, bytes_of(salt, sizeof(salt)));
    }
    while (fill(cipher, &piece, CIPHER_CHUNK_SIZE))
        encrypt_pending(cipher, into);
    if (is_last)
        encrypt_pending(cipher, into);
}

static int refuse_short(struct error *err)
{
    return error_say(err, EBADMSG, "it is too short");
}

static int decrypt_pending(struct cipher *cipher, struct buffer *into, struct error *err)
{
    struct bytes tag = buffer_bytes(&cipher->pending), chunk;
    int length;

    if (tag.len < TAG_SIZE || !bytes_take(&tag, tag.len - TAG_SIZE, &chunk))
        return refuse_short(err);

    uint8_t *output = buffer_reserve(into, chunk.len);
    run_chunk(cipher, chunk, output);
    if (!EVP_CIPHER_CTX_ctrl(cipher->context, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, (void *)tag.ptr) ||
        EVP_CipherFinal_ex(cipher->context, output + chunk.len, &length) <= 0) {
        buffer_commit(into, 0);
        return error_say(err, EBADMSG,
                         "it has been changed, or was not written under this name with secret-key");
    }
    buffer_commit(into, chunk.len);
    cipher->pending.len = 0;
    return 0;
}

int cipher_decrypt(struct cipher *cipher, struct bytes piece, bool is_last, struct buffer *into,
                   struct error *err)
{
    if (!cipher->context) {
        bool has_header = fill(cipher, &piece, HEADER_SIZE);

        if (!has_header && !is_last)
            return 0;
        if (!cipher_has_magic(buffer_bytes(&cipher->pending)))
            return error_say(err, EBADMSG, "it is not encrypted");
        if (!has_header)
            return refuse_short(err);
        derive_key(cipher, cipher->pending.ptr + MAGIC_SIZE, false);
        cipher->pending.len = 0;
    }
    while (fill(cipher, &piece, CIPHER_CHUNK_SIZE + TAG_SIZE)) {
        if (decrypt_pending(cipher, into, err) < 0)
            return error_pass(err);
    }
    return is_last ? decrypt_pending(cipher, into, err) : 0;
}
