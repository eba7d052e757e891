/* node.storage: what takes the host's disk. */
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "lib/image/catalog.h"
#include "node/build/cache.h"
#include "node/calls.h"

#define EXTENT_BATCH 256
#define BLOCK_UNIT 512
#define FOLDER_DEPTH_LIMIT 8

struct size {
    int64_t bytes;
    int64_t exclusive_bytes;
};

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

static void measure(int dir, const char *name, int depth, struct size *total)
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

/* labels is {NAME: [KIND, ID]}, for the names that are more than their folder says. */
static void add_items(const struct node *node, const char *folder, const char *kind,
                      const json_t *labels, json_t *items)
{
    auto_dir DIR *listing = folder_list(node->dir, folder);

    for (const char *name; (name = folder_next(listing));) {
        const json_t *label = json_object_get(labels, name);
        struct size size = {0};

        measure(dirfd(listing), name, 0, &size);
        json_array_append_new(
            items,
            json_pack("{s:s, s:s, s:I, s:I}", "kind",
                      label ? json_string_value(json_array_get(label, 0)) : kind, "id",
                      label ? json_string_value(json_array_get(label, 1)) : name, "bytes",
                      (json_int_t)size.bytes, "exclusive_bytes", (json_int_t)size.exclusive_bytes));
    }
}

static json_t *label_assets(const struct node *node, const char *project)
{
    static const char *const kernel_parts[] = {"kernel", "boot_modules", "modules"};
    auto_json json_t *kernel = NULL;
    auto_json json_t *templates = NULL;
    json_t *labels = json_object();
    struct error ignored;

    (void)catalog_kernel(node->catalog, &kernel, &ignored);
    (void)catalog_templates(node->catalog, project, &templates, &ignored);
    for (size_t i = 0; i < COUNT_OF(kernel_parts); i++)
        json_object_set_new(labels, json_get_text(kernel, kernel_parts[i], ""),
                            json_pack("[s, s++]", "kernel", json_get_text(kernel, "release", ""),
                                      "/", kernel_parts[i]));
    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *template = json_array_get(templates, i);
        auto_json json_t *shared =
            json_pack("{s[ss]}", json_get_text(template, "under", ""), "template", "shared layers");

        json_object_update_missing(labels, shared);
        json_object_set_new(labels, json_get_text(template, "image", ""),
                            json_pack("[s, s++]", "template", json_get_text(template, "name", ""),
                                      ":", json_get_text(template, "tag", "")));
    }
    return labels;
}

static const char *filesystem_name(const struct statfs *filesystem)
{
    switch (filesystem->f_type) {
    case BTRFS_SUPER_MAGIC:
        return "btrfs";
    case XFS_SUPER_MAGIC:
        return "xfs";
    case EXT4_SUPER_MAGIC:
        return "ext4";
    default:
        return "other";
    }
}

static bool has_reflinks(int dir)
{
    auto_fd int one = openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    auto_fd int other = openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    return one >= 0 && ioctl(other, FICLONE, one) == 0;
}

static int report_storage(void *context, struct call *call, struct error *err)
{
    const struct node *node = context;
    auto_json json_t *labels =
        label_assets(node, json_get_text(call->request, "project", DEFAULT_PROJECT));
    struct statfs filesystem;

    if (fstatfs(node->dir, &filesystem) < 0)
        return error_set(err, errno, "look at the node's filesystem");

    json_t *items = json_array();
    add_items(node, SANDBOXES_FOLDER, "sandbox", NULL, items);
    add_items(node, SNAPSHOTS_FOLDER, "snapshot", NULL, items);
    add_items(node, VOLUMES_FOLDER, "volume", NULL, items);
    add_items(node, POOL_FOLDER, "pool", NULL, items);
    add_items(node, BOOT_SNAPSHOTS_FOLDER, "base", NULL, items);
    add_items(node, CACHE_FOLDER, "cache", NULL, items);
    add_items(node, "engines", "engine", NULL, items);
    add_items(node, "assets", "asset", labels, items);
    call->result =
        json_pack("{s:{s:s, s:b, s:I, s:I}, s:o}", "filesystem", "type",
                  filesystem_name(&filesystem), "reflinks", has_reflinks(node->dir), "total_bytes",
                  (json_int_t)filesystem.f_blocks * filesystem.f_frsize, "free_bytes",
                  (json_int_t)filesystem.f_bavail * filesystem.f_frsize, "items", items);
    return 0;
}

int64_t storage_exclusive_bytes(int dir, const char *path)
{
    struct size size = {0};

    measure(dir, path, 0, &size);
    return size.exclusive_bytes;
}

const struct call_handler storage_calls[] = {
    {CALL_NODE_STORAGE, report_storage},
    {0},
};
