#include "keeper/monitor/vmm/firecracker_run.h"

#include "lib/base/unix_socket.h"

/* A path that stays on the checked entry, for as long as *ret_held is open. */
static char *pin_entry(int dir, const char *name, mode_t type, int *ret_held, struct error *err)
{
    auto_free char *path = text_format(FIRECRACKER_RUN_FOLDER "/%s", name);
    struct stat status;

    *ret_held = openat(dir, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (*ret_held < 0 || fstat(*ret_held, &status) < 0)
        (void)error_set(err, errno, "open %s", path);
    else if ((status.st_mode & S_IFMT) != type)
        (void)error_say(err, EPROTO, "Firecracker put something else in place of %s", name);
    else
        return text_format("/proc/self/fd/%d", *ret_held);
    return NULL;
}

int firecracker_run_connect(int dir, const char *name, struct error *err)
{
    auto_fd int held = -1;
    auto_free char *path = pin_entry(dir, name, S_IFSOCK, &held, err);

    return path ? unix_connect(AT_FDCWD, path, err) : error_pass(err);
}

int firecracker_run_open(int dir, const char *name, int access, struct error *err)
{
    auto_fd int held = -1;
    auto_free char *path = pin_entry(dir, name, S_IFREG, &held, err);

    if (!path)
        return error_pass(err);
    int fd = open(path, access | O_CLOEXEC);
    return fd < 0 ? error_set(err, errno, "open %s", name) : fd;
}

void firecracker_run_remove(int dir, const char *name)
{
    auto_free char *path = text_format(FIRECRACKER_RUN_FOLDER "/%s", name);

    (void)unlinkat(dir, path, 0);
}
