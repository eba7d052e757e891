/* A folder that a test makes and removes, and a way to fill the disk under it. */
#pragma once

#include <sched.h>
#include <sys/mount.h>

#include "lib/base/file.h"
#include "unit.h"

struct scratch {
    char path[32];
    int dir;
    bool mounted;
};

static inline void scratch_make(struct scratch *scratch)
{
    *scratch = (struct scratch){"/tmp/berth-test-XXXXXX"};
    assert_non_null(mkdtemp(scratch->path));
    scratch->dir = open(scratch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    assert_true(scratch->dir >= 0);
}

/* Puts a small filesystem there, which only this process sees. False without the right to. */
static inline bool scratch_shrink(struct scratch *scratch)
{
    scratch->mounted = unshare(CLONE_NEWNS) == 0 &&
                       mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
                       mount("scratch", scratch->path, "tmpfs", 0, "size=24m") == 0;
    close_fd(&scratch->dir);
    scratch->dir = open(scratch->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return scratch->mounted;
}

static inline void scratch_fill(const struct scratch *scratch)
{
    static const uint8_t block[4096];
    auto_fd int fd = openat(scratch->dir, "filler", O_WRONLY | O_CREAT | O_APPEND, 0600);

    assert_true(scratch->mounted);
    while (write(fd, block, sizeof(block)) > 0)
        continue;
    assert_int_equal(errno, ENOSPC);
}

static inline void scratch_remove(struct scratch *scratch)
{
    struct error err;

    close_fd(&scratch->dir);
    if (scratch->mounted)
        assert_int_equal(umount2(scratch->path, MNT_DETACH), 0);
    assert_int_equal(tree_remove(AT_FDCWD, scratch->path, &err), 0);
}

static inline bool file_holds(int dir, const char *name, const char *text)
{
    auto_buffer struct buffer content = {0};
    struct error err;

    return file_read(dir, name, GIB, &content, &err) >= 0 && content.len &&
           memmem(content.ptr, content.len, text, strlen(text));
}
