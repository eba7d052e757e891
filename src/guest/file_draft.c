#include "guest/file_draft.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "lib/base/uuid.h"

#define POUR_STEP (64 * KIB)

/* Two appends to one file must not interleave. */
static pthread_mutex_t append_lock = PTHREAD_MUTEX_INITIALIZER;

void draft_pick_name(char ret[DRAFT_NAME_SIZE])
{
    (void)snprintf(ret, DRAFT_NAME_SIZE, DRAFT_PREFIX "%s", uuid_short(uuid_new().text));
}

int draft_begin(struct draft *draft, int folder, mode_t mode)
{
    char name[DRAFT_NAME_SIZE];

    draft->folder = folder;
    draft->fd = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    if (draft->fd >= 0 || errno != EOPNOTSUPP)
        return draft->fd < 0 ? -errno : 0;

    draft_pick_name(name);
    draft->fd = openat(folder, name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
    if (draft->fd < 0)
        return -errno;
    text_set(draft->name, sizeof(draft->name), name);
    return 0;
}

int draft_write_out(const struct draft *draft)
{
    /* sync_file_range is meant for this, but does nothing through an overlay. */
    struct fiemap no_extents = {.fm_length = 1, .fm_flags = FIEMAP_FLAG_SYNC};

    return ioctl(draft->fd, FS_IOC_FIEMAP, &no_extents) < 0 && errno != EOPNOTSUPP ? -errno : 0;
}

static int give_name(const struct draft *draft, const char *name)
{
    char source[32];

    /* Before Linux 6.10 only root may link a descriptor directly. */
    if (linkat(draft->fd, "", draft->folder, name, AT_EMPTY_PATH) == 0)
        return 0;
    if (errno != ENOENT)
        return -errno;
    (void)snprintf(source, sizeof(source), "/proc/self/fd/%d", draft->fd);
    return linkat(AT_FDCWD, source, draft->folder, name, AT_SYMLINK_FOLLOW) < 0 ? -errno : 0;
}

int draft_publish(struct draft *draft, const char *name)
{
    char interim[DRAFT_NAME_SIZE];

    if (!draft->name[0]) {
        int result = give_name(draft, name);
        if (result != -EEXIST)
            return result;
        draft_pick_name(interim);
        result = give_name(draft, interim);
        if (result < 0)
            return result;
        text_set(draft->name, sizeof(draft->name), interim);
    }
    if (renameat(draft->folder, draft->name, draft->folder, name) < 0)
        return errno == EBUSY ? draft_copy_into(draft, draft->folder, name, O_TRUNC, 0) : -errno;
    draft->name[0] = '\0';
    return 0;
}

int draft_publish_new(struct draft *draft, const char *name)
{
    if (!draft->name[0])
        return give_name(draft, name);
    /* draft_discard removes the draft's own name. */
    return linkat(draft->folder, draft->name, draft->folder, name, 0) < 0 ? -errno : 0;
}

static int copy_content(int from, int to)
{
    auto_free uint8_t *chunk = alloc_resize(NULL, POUR_STEP, 1);

    for (off_t offset = 0;;) {
        ssize_t got = pread(from, chunk, POUR_STEP, offset);
        int result = got < 0 ? -errno : io_write_all(to, bytes_of(chunk, got), 0);
        if (got == 0 || result < 0)
            return result;
        offset += got;
    }
}

static int append_content(int from, int to)
{
    scoped_lock(&append_lock);
    off_t old_size = lseek(to, 0, SEEK_END);
    int result = copy_content(from, to);

    if (result < 0 && old_size >= 0 && ftruncate(to, old_size) < 0)
        log_warning("undo a failed append: %s", strerror(errno));
    return result;
}

int draft_copy_into(struct draft *draft, int folder, const char *name, int how, mode_t new_mode)
{
    const int flags = how | O_WRONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC;
    auto_fd int fd = openat(folder, name, flags);
    struct stat status;

    /* O_CREAT is only the second try, because a sticky folder may refuse it for a file that
     * exists. */
    if (fd < 0 && errno == ENOENT)
        fd = openat(folder, name, flags | O_CREAT, new_mode);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -EINVAL;
    return how == O_APPEND ? append_content(draft->fd, fd) : copy_content(draft->fd, fd);
}

void draft_discard(struct draft *draft)
{
    if (draft->name[0])
        (void)unlinkat(draft->folder, draft->name, 0);
    draft->name[0] = '\0';
    close_fd(&draft->fd);
}
