#include "lib/base/untrusted.h"

static int refuse(const char *path, struct error *err)
{
    return error_say(err, EBADMSG, "%s is a link, is of the wrong type, or is too large", path);
}

static int open_step_by_step(int dir, const char *path, int last_flags, struct error *err)
{
    auto_free char *steps = text_copy(path);
    auto_fd int fd = -1;

    for (char *rest = steps, *step; (step = strsep(&rest, "/"));) {
        int next = openat(fd < 0 ? dir : fd, step,
                          O_RDONLY | O_NOFOLLOW | O_CLOEXEC | (rest ? O_DIRECTORY : last_flags));

        /* ENXIO is what opening a socket gives. */
        if (next < 0)
            return errno == ELOOP || errno == ENOTDIR || errno == ENXIO
                       ? refuse(path, err)
                       : error_set(err, errno, "open %s", path);
        close_fd(&fd);
        fd = next;
    }
    return take_fd(&fd);
}

int untrusted_open_folder(int dir, const char *path, struct error *err)
{
    return open_step_by_step(dir, path, O_DIRECTORY, err);
}

int untrusted_open_file(int dir, const char *path, int64_t size_limit, struct error *err)
{
    auto_fd int fd = open_step_by_step(dir, path, O_NONBLOCK | O_NOCTTY, err);
    struct stat status;

    if (fd < 0)
        return error_pass(err);
    if (fstat(fd, &status) < 0)
        return error_set(err, errno, "open %s", path);
    return S_ISREG(status.st_mode) && status.st_size <= size_limit ? take_fd(&fd)
                                                                   : refuse(path, err);
}

int untrusted_read_file(int dir, const char *path, int64_t size_limit, struct buffer *into,
                        struct error *err)
{
    auto_fd int fd = untrusted_open_file(dir, path, size_limit, err);

    if (fd < 0)
        return error_pass(err);

    int result = io_read_to_end(fd, size_limit, into);
    return result < 0 ? error_set(err, result, "read %s", path) : 0;
}
