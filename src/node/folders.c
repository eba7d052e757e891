#include "node/folders.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "lib/base/log.h"

#define EXTENT_BATCH 256
#define BLOCK_UNIT 512
#define FOLDER_DEPTH_LIMIT 8

int work_folder_make(const struct node *node, struct work_folder *ret, struct error *err)
{
    struct uuid name = uuid_new();
    int dir = folder_make(node->pool_dir, name.text, 0700, err);

    if (dir < 0)
        return error_pass(err);
    *ret = (struct work_folder){node, name, dir};
    return 0;
}

void work_folder_remove(struct work_folder *folder)
{
    const struct node *node = take_pointer(folder->node);
    struct error err;

    if (!node)
        return;
    close_fd(&folder->dir);
    if (tree_remove(node->pool_dir, folder->name.text, &err) < 0)
        log_warning("%s", err.text);
}

struct uuid_list folder_ids(const struct node *node, const char *folder, struct arena *arena)
{
    auto_dir DIR *listing = folder_list(node->dir, folder);
    struct uuid_list ids = {0};
    struct uuid id;

    for (const char *name; (name = folder_next(listing));) {
        if (uuid_parse(name, &id))
            LIST_ADD(arena, &ids, id);
    }
    return ids;
}

static int64_t shared_bytes(int dir, const char *name)
{
    auto_fd int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    auto_free struct fiemap *map =
        alloc_zeroed(sizeof(*map) + EXTENT_BATCH * sizeof(struct fiemap_extent));
    int64_t shared = 0;

    for (uint64_t offset = 0;;) {
        *map = (struct fiemap){offset, FIEMAP_MAX_OFFSET - offset, .fm_extent_count = EXTENT_BATCH};
        if (ioctl(fd, FS_IOC_FIEMAP, map) < 0 || !map->fm_mapped_extents)
            return shared;
        for (uint32_t i = 0; i < map->fm_mapped_extents; i++) {
            const struct fiemap_extent *extent = &map->fm_extents[i];
            shared += extent->fe_flags & FIEMAP_EXTENT_SHARED ? (int64_t)extent->fe_length : 0;
            offset = extent->fe_logical + extent->fe_length;
        }
    }
}

static void measure(int dir, const char *name, int depth, struct disk_usage *total)
{
    struct stat status;

    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    if (S_ISDIR(status.st_mode) && depth < FOLDER_DEPTH_LIMIT) {
        auto_dir DIR *listing = folder_list(dir, name);
        for (const char *inner; (inner = folder_next(listing));)
            measure(dirfd(listing), inner, depth + 1, total);
    }
    if (!S_ISREG(status.st_mode))
        return;

    int64_t bytes = status.st_blocks * BLOCK_UNIT;
    int64_t shared = status.st_nlink > 1 ? bytes : bytes > 64 * KIB ? shared_bytes(dir, name) : 0;
    total->bytes += bytes;
    total->exclusive_bytes += shared < bytes ? bytes - shared : 0;
}

struct disk_usage disk_usage_of(int dir, const char *path)
{
    struct disk_usage usage = {0};

    measure(dir, path, 0, &usage);
    return usage;
}
