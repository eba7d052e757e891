#include "lib/base/copy.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

/* A reflink where the filesystem can, else a copy within the kernel. */
static int copy_extent(int from, int to, off_t start, off_t end)
{
    while (start < end) {
        off_t target = start;
        ssize_t copied = copy_file_range(from, &start, to, &target, end - start, 0);
        if (copied < 0 && errno == EXDEV && lseek(to, start, SEEK_SET) >= 0)
            copied = sendfile(to, from, &start, end - start);
        if (copied == 0)
            return -ENODATA;
        if (copied < 0 && errno != EINTR)
            return -errno;
    }
    return 0;
}

int file_lay_over(int from, int to, off_t size)
{
    for (off_t end = 0; end < size;) {
        off_t start = lseek(from, end, SEEK_DATA);
        if (start < 0)
            return errno == ENXIO ? 0 : -errno;
        end = lseek(from, start, SEEK_HOLE);
        int result = end < 0 ? -errno : copy_extent(from, to, start, end < size ? end : size);
        if (result < 0)
            return result;
    }
    return 0;
}

static int copy_sparsely(int from, int to)
{
    struct stat status;

    if (fstat(from, &status) < 0 || ftruncate(to, status.st_size) < 0)
        return -errno;
    return file_lay_over(from, to, status.st_size);
}

int file_clone(int from_fd, int dir, const char *name, mode_t mode, struct error *err)
{
    /* A new inode, since the old one may have other names or be mapped. */
    (void)unlinkat(dir, name, 0);
    auto_fd int fd = openat(dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return error_set(err, errno, "create %s", name);

    int result = ioctl(fd, FICLONE, from_fd) == 0 ? 0 : copy_sparsely(from_fd, fd);
    if (result < 0) {
        (void)unlinkat(dir, name, 0);
        return error_set(err, result, "copy to %s", name);
    }
    return take_fd(&fd);
}

int file_copy(int from_dir, const char *from, int to_dir, const char *to, struct error *err)
{
    auto_fd int source = openat(from_dir, from, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return error_set(err, errno, "open %s", from);

    auto_fd int copy = file_clone(source, to_dir, to, 0600, err);
    return copy < 0 ? error_pass(err) : 0;
}
