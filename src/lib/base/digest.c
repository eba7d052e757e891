#include "lib/base/digest.h"

#include <errno.h>
#include <openssl/evp.h>
#include <unistd.h>

#define HASH_SIZE 32
#define READ_SIZE (256 * KIB)

void digest_of(struct bytes content, char ret[DIGEST_SIZE])
{
    uint8_t hash[HASH_SIZE];

    if (!EVP_Digest(content.ptr, content.len, hash, NULL, EVP_sha256(), NULL))
        abort();
    bytes_to_hex(bytes_of(hash, sizeof(hash)), ret);
}

bool digest_is_valid(const char *hex)
{
    return hex && strspn(hex, "0123456789abcdef") == DIGEST_SIZE - 1 && !hex[DIGEST_SIZE - 1];
}

bool digest_parse(const char *hex, struct digest *ret)
{
    return digest_is_valid(hex) && text_set(ret->hex, sizeof(ret->hex), hex);
}

struct digester *digester_new(void)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();

    if (!context || !EVP_DigestInit(context, EVP_sha256()))
        abort();
    return (struct digester *)context;
}

void digester_add(struct digester *digester, struct bytes piece)
{
    if (!EVP_DigestUpdate((EVP_MD_CTX *)digester, piece.ptr, piece.len))
        abort();
}

void digester_end(struct digester *digester, char ret[DIGEST_SIZE])
{
    uint8_t hash[HASH_SIZE];

    if (!EVP_DigestFinal((EVP_MD_CTX *)digester, hash, NULL))
        abort();
    EVP_MD_CTX_free((EVP_MD_CTX *)digester);
    if (ret)
        bytes_to_hex(bytes_of(hash, sizeof(hash)), ret);
}

int digest_of_file(int fd, char ret[DIGEST_SIZE])
{
    auto_free uint8_t *piece = alloc_zeroed(READ_SIZE);
    struct digester *digester = digester_new();
    ssize_t count;

    while ((count = read(fd, piece, READ_SIZE)) > 0)
        digester_add(digester, bytes_of(piece, count));
    int result = count < 0 ? -errno : 0;
    digester_end(digester, ret);
    return result;
}
