#include <openssl/evp.h>

#include "lib/image/catalog.h"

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

bool asset_exists(int node_dir, const char *digest)
{
    auto_free char *path = text_format("assets/%s", digest);

    return strlen(digest) == DIGEST_SIZE - 1 && file_exists(node_dir, path);
}

int asset_store(int node_dir, struct bytes content, char ret[DIGEST_SIZE], struct error *err)
{
    auto_fd int assets = folder_make(node_dir, "assets", 0700, err);
    if (assets < 0)
        return error_pass(err);

    digest_of(content, ret);
    if (file_exists(assets, ret))
        return 0;
    if (file_replace(assets, ret, content, 0444, SURVIVES_POWER_CUT, err) < 0)
        return error_pass(err);
    /* Whatever the umask, the VMM's account must be able to read it. */
    return fchmodat(assets, ret, 0444, 0) < 0 ? error_set(err, errno, "store asset %s", ret) : 0;
}

int asset_store_file(int node_dir, int dir, const char *path, char ret[DIGEST_SIZE],
                     struct error *err)
{
    auto_fd int assets = folder_make(node_dir, "assets", 0700, err);
    if (assets < 0)
        return error_pass(err);

    auto_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, errno, "open %s", path);

    int result = digest_of_file(fd, ret);
    if (result < 0)
        return error_set(err, result, "read %s", path);
    if (fchmod(fd, 0444) < 0 || fsync(fd) < 0 ||
        (linkat(dir, path, assets, ret, 0) < 0 && errno != EEXIST))
        return error_set(err, errno, "store %s", path);
    return file_sync(assets, ".", err);
}
