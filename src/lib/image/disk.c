#include "lib/image/disk.h"

#include "lib/base/program.h"

/* With uninit_bg, and storage known to be zero, neither mke2fs nor the guest writes out unused
 * bitmaps, inode tables or journal. resize_inode would scatter blocks, and the kernel can grow a
 * filesystem without it. */
static const char features[] =
    "none,has_journal,ext_attr,dir_index,filetype,extent,flex_bg,sparse_super,large_file,"
    "huge_file,dir_nlink,extra_isize,uninit_bg";
#define LAYOUT "assume_storage_prezeroed=1,nodiscard,root_owner="
#define BYTES_PER_INODE "8192"

static int make_filesystem(int dir, const char *name, int owner, struct error *err)
{
    auto_free char *layout = text_format(LAYOUT "%d:%d", owner, owner);
    auto_free char *mke2fs = program_find("mke2fs");
    if (!mke2fs)
        return error_say(err, ENOPKG, "mke2fs is not installed; install the package e2fsprogs");

    /* clang-format off */
    const char *const argv[] = {
        "env", "MKE2FS_CONFIG=/dev/null", mke2fs, "-q", "-F", "-T", "default",
        "-b", "4096", "-I", "256", "-i", BYTES_PER_INODE, "-m", "0", "-G", "1024",
        "-O", features, "-E", layout, "--", name, NULL,
    };
    /* clang-format on */
    return program_run(dir, argv, NULL, err);
}

int disk_format(int dir, const char *name, int64_t size_mib, int owner, struct error *err)
{
    if (size_mib < DISK_MIN_MIB || size_mib > DISK_MAX_MIB)
        return error_say(err, EINVAL, "a disk has from %d to %lld MiB, not %lld", DISK_MIN_MIB,
                         (long long)DISK_MAX_MIB, (long long)size_mib);

    auto_fd int fd = openat(dir, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set(err, errno, "create %s", name);

    int result = ftruncate(fd, size_mib * MIB) < 0 ? error_set(err, errno, "resize %s", name)
                                                   : make_filesystem(dir, name, owner, err);
    if (result < 0)
        (void)unlinkat(dir, name, 0);
    return result;
}
