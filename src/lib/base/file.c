#include "lib/base/file.h"

#include <libgen.h>
#include <stdio.h>

#include "lib/base/uuid.h"

#define REMOVAL_TRIES 3
/* Each level takes a stack frame and a descriptor. */
#define REMOVAL_DEPTH 64

int file_read(int dir, const char *path, size_t limit, struct buffer *into, struct error *err)
{
    auto_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? -errno : io_read_to_end(fd, limit, into);

    return result < 0 ? error_set(err, result, "read %s", path) : 0;
}

int file_replace(int dir, const char *path, struct bytes content, mode_t mode,
                 enum durability durability, struct error *err)
{
    auto_free char *draft = text_format("%s.%s.draft", path, uuid_short(uuid_new().text));
    auto_fd int fd = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return error_set(err, errno, "write %s", path);

    int result = io_write_all(fd, content, FOREVER);
    if (result == 0 && durability == SURVIVES_POWER_CUT && fsync(fd) < 0)
        result = -errno;
    if (result == 0 && renameat(dir, draft, dir, path) < 0)
        result = -errno;
    if (result < 0) {
        (void)unlinkat(dir, draft, 0);
        return error_set(err, result, "write %s", path);
    }
    return durability == SURVIVES_POWER_CUT ? file_sync(dir, dirname(draft), err) : 0;
}

int file_poke(int dir, const char *path, const char *text, struct error *err)
{
    auto_fd int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);

    if (fd < 0 || write(fd, text, strlen(text)) < 0)
        return error_set(err, errno, "write %s", path);
    return 0;
}

int file_sync(int dir, const char *path, struct error *err)
{
    auto_fd int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);

    return fd < 0 || fsync(fd) < 0 ? error_set(err, errno, "sync %s", path) : 0;
}

bool file_exists(int dir, const char *path)
{
    struct stat status;

    return fstatat(dir, path, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

int folder_open(int dir, const char *path, struct error *err)
{
    int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 ? error_set(err, errno, "open %s", path) : fd;
}

int folder_make(int dir, const char *path, mode_t mode, struct error *err)
{
    auto_free char *steps = text_copy(path);
    auto_fd int at = openat(dir, path[0] == '/' ? "/" : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    char *rest = NULL;

    for (char *step = strtok_r(steps, "/", &rest); step && at >= 0;
         step = strtok_r(NULL, "/", &rest)) {
        int next = openat(at, step, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (next < 0 && errno == ENOENT && (mkdirat(at, step, mode) == 0 || errno == EEXIST))
            next = openat(at, step, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (next < 0)
            return error_set(err, errno, "create folder %s", path);
        close_fd(&at);
        at = next;
    }
    int fd = at < 0 ? -1 : openat(at, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? error_set(err, errno, "create folder %s", path) : fd;
}

struct removal {
    int top; /* the folder that is being removed */
    bool has_moved;
};

/* A folder that lies too deep moves up into the top one, where a later pass finds it. */
static int move_to_top(struct removal *removal, int dir, const char *name, struct error *err)
{
    uint8_t chance[16];
    char new_name[2 * sizeof(chance) + 1];

    random_fill(chance, sizeof(chance));
    bytes_to_hex(bytes_of(chance, sizeof(chance)), new_name);
    if (renameat(dir, name, removal->top, new_name) < 0 && errno != ENOENT)
        return error_set(err, errno, "remove %s", name);
    removal->has_moved = true;
    return 0;
}

static int remove_at_depth(struct removal *removal, int depth, int dir, const char *path,
                           struct error *err)
{
    for (int tries = REMOVAL_TRIES;;) {
        if (unlinkat(dir, path, 0) == 0 || errno == ENOENT)
            return 0;
        if (errno != EISDIR)
            return error_set(err, errno, "remove %s", path);
        if (depth == REMOVAL_DEPTH)
            return move_to_top(removal, dir, path, err);

        auto_dir DIR *listing = folder_list(dir, path);
        if (depth == 0 && listing)
            *removal = (struct removal){dirfd(listing)};
        for (const char *name; (name = folder_next(listing));) {
            if (remove_at_depth(removal, depth + 1, dirfd(listing), name, err) < 0)
                return error_pass(err);
        }
        if (unlinkat(dir, path, AT_REMOVEDIR) == 0 || errno == ENOENT)
            return 0;
        /* Something was added or renamed behind the listing. Our own moves use up no try. */
        tries -= !(depth == 0 && removal->has_moved);
        if (errno != ENOTEMPTY || !listing || tries == 0)
            return error_set(err, errno, "remove %s", path);
    }
}

int tree_remove(int dir, const char *path, struct error *err)
{
    return remove_at_depth(&(struct removal){-1}, 0, dir, path, err);
}

DIR *folder_list(int dir, const char *path)
{
    auto_fd int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (listing)
        take_fd(&fd);
    return listing;
}

const char *folder_next(DIR *listing)
{
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            return entry->d_name;
    }
    return NULL;
}

void folder_list_end(DIR **listing)
{
    if (*listing)
        (void)closedir(*listing);
    *listing = NULL;
}
