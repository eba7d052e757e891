/* node.storage: what takes the host's disk. */
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "lib/base/hash_map.h"
#include "lib/image/catalog.h"
#include "node/build/cache.h"
#include "node/folders.h"
#include "node/handlers.h"
#include "protocol/node/node_calls.h"

/* An item's kind and id are its folder's kind and its name, unless labels has others for it. */
static void add_items(const struct node *node, const char *folder, const char *kind,
                      const struct hash_map *labels, struct arena *arena,
                      struct node_storage *storage)
{
    auto_dir DIR *listing = folder_list(node->dir, folder);

    for (const char *name; (name = folder_next(listing));) {
        const struct node_storage_item *label = labels ? hash_map_get(labels, name) : NULL;
        struct disk_usage usage = disk_usage_of(dirfd(listing), name);

        LIST_ADD(arena, &storage->items,
                 {label ? label->kind : kind, label ? label->id : arena_text(arena, name),
                  usage.bytes, usage.exclusive_bytes});
    }
}

static void add_label(struct hash_map *labels, const struct digest *asset, const char *kind,
                      const char *id, struct arena *arena)
{
    struct node_storage_item *label = ARENA_NEW(arena, struct node_storage_item);

    *label = (struct node_storage_item){kind, id};
    (void)hash_map_set(labels, asset->hex, label);
}

static void label_assets(const struct node *node, const char *project, struct arena *arena,
                         struct hash_map *labels)
{
    struct guest_kernel kernel = {0};
    struct template_list templates = {0};
    struct error ignored;

    if (catalog_kernel(node->catalog, arena, &kernel, &ignored) >= 0) {
        const char *release = kernel.release;

        add_label(labels, &kernel.kernel, "kernel", arena_format(arena, "%s/kernel", release),
                  arena);
        add_label(labels, &kernel.boot_modules, "kernel",
                  arena_format(arena, "%s/boot_modules", release), arena);
        add_label(labels, &kernel.modules, "kernel", arena_format(arena, "%s/modules", release),
                  arena);
    }
    (void)catalog_templates(node->catalog, project, arena, &templates, &ignored);
    FOR_EACH (template, templates) {
        if (!hash_map_has(labels, template->images.under.hex))
            add_label(labels, &template->images.under, "template", "shared layers", arena);
        add_label(labels, &template->images.image, "template",
                  arena_format(arena, "%s:%s", template->name, template->tag), arena);
    }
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
    struct arena *arena = &call->arena;
    struct node_storage_request request = {0};
    auto_hash_map struct hash_map labels = {0};
    struct statfs filesystem;

    if (call_decode(call, node_storage_request_target(&request), err) < 0)
        return error_pass(err);
    if (fstatfs(node->dir, &filesystem) < 0)
        return error_set(err, errno, "look at the node's filesystem");

    struct node_storage storage = {{filesystem_name(&filesystem), has_reflinks(node->dir),
                                    (int64_t)filesystem.f_blocks * filesystem.f_frsize,
                                    (int64_t)filesystem.f_bavail * filesystem.f_frsize}};
    label_assets(node, request.project, arena, &labels);
    add_items(node, SANDBOXES_FOLDER, "sandbox", NULL, arena, &storage);
    add_items(node, SNAPSHOTS_FOLDER, "snapshot", NULL, arena, &storage);
    add_items(node, VOLUMES_FOLDER, "volume", NULL, arena, &storage);
    add_items(node, POOL_FOLDER, "pool", NULL, arena, &storage);
    add_items(node, BOOT_SNAPSHOTS_FOLDER, "base", NULL, arena, &storage);
    add_items(node, CACHE_FOLDER, "cache", NULL, arena, &storage);
    add_items(node, VMM_BUILDS_FOLDER, "engine", NULL, arena, &storage);
    add_items(node, ASSETS_FOLDER, "asset", &labels, arena, &storage);
    call_set_result(call, node_storage_message(&storage));
    return 0;
}

const struct call_handler storage_calls[] = {
    {CALL_NODE_STORAGE, report_storage},
    {0},
};
