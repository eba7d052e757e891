#include "lib/image/assets.h"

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
