#include "guest/paths.h"

#include <limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "protocol/reasons.h"

void path_append_steps(struct buffer *path, const char *steps)
{
    while (*steps) {
        size_t length = strcspn(steps, "/");

        if (length > 1 || (length == 1 && *steps != '.')) {
            buffer_append(path, bytes_of_text("/"));
            buffer_append(path, bytes_of(steps, length));
        }
        steps += length + (steps[length] != '\0');
    }
}

char *file_link_target(int folder, const char *name)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(folder, name, target, sizeof(target) - 1);

    return length < 0 ? NULL : bytes_to_text(bytes_of(target, length));
}

int file_make_folder(const char *path, bool with_parents)
{
    auto_free char *steps = text_copy(path);
    struct stat status;

    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) ? 0 : -EEXIST;
    for (char *end = steps; with_parents && (end = strchr(end + 1, '/'));) {
        *end = '\0';
        if (mkdir(steps, 0777) < 0 && errno != EEXIST)
            return -errno;
        *end = '/';
    }
    if (mkdir(path, 0777) == 0)
        return 0;
    int code = errno;
    return code == EEXIST && stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? 0 : -code;
}

int file_open_regular(int folder, const char *name, int flags, const char *path, struct stat *ret,
                      struct error *err)
{
    /* Opening a device can have effects, so the type is checked first. It is checked again
     * afterwards, since the file may have been swapped. */
    if (fstatat(folder, name, ret, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0) < 0)
        return path_error(err, errno, "read", path);
    if (require_regular(ret, "read", path, err) < 0)
        return error_pass(err);

    auto_fd int fd = openat(folder, name, flags | O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, ret) < 0)
        return path_error(err, errno, "read", path);
    return require_regular(ret, "read", path, err) < 0 ? error_pass(err) : take_fd(&fd);
}

bool file_is_generated(int fd)
{
    struct statfs filesystem;

    return fstatfs(fd, &filesystem) == 0 &&
           (filesystem.f_type == PROC_SUPER_MAGIC || filesystem.f_type == SYSFS_MAGIC ||
            filesystem.f_type == CGROUP2_SUPER_MAGIC);
}

int path_error(struct error *err, int code, const char *verb, const char *path)
{
    return error_refuse(err, code, REASON_GUEST_PATH, "cannot %s %.*s: %s", verb, SHOWN_PATH_LENGTH,
                        path, strerror(abs(code)));
}

int require_regular(const struct stat *status, const char *verb, const char *path,
                    struct error *err)
{
    if (S_ISREG(status->st_mode))
        return 0;
    if (S_ISDIR(status->st_mode))
        return path_error(err, EISDIR, verb, path);
    return error_refuse(err, EINVAL, REASON_GUEST_PATH,
                        "cannot %s %.*s: it is a pipe, socket or device; use a command instead",
                        verb, SHOWN_PATH_LENGTH, path);
}
