#include "node/admin/garbage.h"

#include "lib/snapshot/snapshot.h"
#include "lib/vmm/firecracker_build.h"
#include "node/remote/catalog_entry.h"
#include "node/state.h"
#include "protocol/keeper/folder.h"
#include "protocol/node/documents.h"

/* templates/PROJECT/NAME/TAG.json */
#define TEMPLATE_DEPTH 3

/* Reads one document, and adds the names of what it needs. */
typedef int document_reader(int dir, const char *path, struct hash_map *needed, struct error *err);

static void spare_assets(struct digest_list assets, struct hash_map *needed)
{
    FOR_EACH (asset, assets)
        (void)hash_map_set(needed, asset->hex, NULL);
}

void garbage_spare_machine(const struct machine *machine, struct hash_map *needed)
{
    auto_arena struct arena arena = {0};
    struct digest_list assets = {0};

    machine_assets(machine, &arena, &assets);
    spare_assets(assets, needed);
    (void)hash_map_set(needed, machine->vmm.files, NULL);
}

static int read_record(int dir, const char *path, struct hash_map *needed, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct sandbox_document record = {0};

    if (document_read(dir, path, &arena, sandbox_document_target(&record), err) < 0)
        return error_pass(err);
    garbage_spare_machine(&record.machine, needed);
    return 0;
}

static int read_manifest(int dir, const char *path, struct hash_map *needed, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct snapshot_manifest manifest = {0};

    if (document_read(dir, path, &arena, snapshot_manifest_target(&manifest), err) < 0)
        return error_pass(err);
    garbage_spare_machine(&manifest.machine, needed);
    return 0;
}

/* This reads the kernel's document too. A template's digest keeps its boot snapshots. */
static int read_catalog_entry(int dir, const char *path, struct hash_map *needed, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct catalog_entry entry = {path};

    if (document_read(dir, path, &arena, catalog_entry_target(&entry), err) < 0)
        return error_pass(err);
    spare_assets(catalog_entry_assets(&entry, &arena), needed);
    if (entry.template.digest)
        (void)hash_map_set(needed, entry.template.digest, NULL);
    return 0;
}

static int read_firecracker(int dir, const char *path, struct hash_map *needed, struct error *err)
{
    struct firecracker_binary binary = {0};

    if (document_read(dir, path, NULL, firecracker_binary_target(&binary), err) < 0)
        return error_pass(err);
    (void)hash_map_set(needed, binary.files, NULL);
    return 0;
}

static int add_document(int dir, const char *path, document_reader *reader, struct hash_map *needed,
                        struct error *err)
{
    if (reader(dir, path, needed, err) >= 0 || err->code == ENOENT)
        return 0;
    return error_wrap(err, "nothing was collected");
}

/* Reads the document of that name in each entry of the folder. */
static int add_documents(int dir, const char *folder, const char *name, document_reader *reader,
                         struct hash_map *needed, struct error *err)
{
    auto_dir DIR *listing = folder_list(dir, folder);

    if (!listing && errno != ENOENT)
        return error_set(err, errno, "list %s", folder);
    for (const char *entry; (entry = folder_next(listing));) {
        auto_free char *path = text_format("%s/%s/%s", folder, entry, name);

        if (add_document(dir, path, reader, needed, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int add_sandboxes(int dir, const char *folder, struct hash_map *needed, struct error *err)
{
    if (add_documents(dir, folder, SANDBOX_RECORD, read_record, needed, err) < 0)
        return error_pass(err);
    return add_documents(dir, folder, SANDBOX_SAVED "/" SNAPSHOT_MANIFEST, read_manifest, needed,
                         err);
}

static int add_templates(int dir, const char *path, int depth, struct hash_map *needed,
                         struct error *err)
{
    if (depth == TEMPLATE_DEPTH)
        return text_equal(strrchr(path, '.'), ".json")
                   ? add_document(dir, path, read_catalog_entry, needed, err)
                   : 0;

    auto_dir DIR *listing = folder_list(dir, path);
    if (!listing)
        return errno == ENOENT ? 0 : error_set(err, errno, "list %s", path);
    for (const char *name; (name = folder_next(listing));) {
        auto_free char *inner = text_format("%s/%s", path, name);

        if (add_templates(dir, inner, depth + 1, needed, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* Whether a new sandbox could still be made from it. A damaged one would be made again. */
static bool is_current(int dir, const char *boot_snapshot, const struct hash_map *current)
{
    auto_arena struct arena arena = {0};
    const char *path = arena_format(&arena, "%s/" SNAPSHOT_MANIFEST, boot_snapshot);
    struct any_machine_document manifest = {0};
    const struct machine *machine = &manifest.machine;
    struct error ignored;

    return document_read(dir, path, &arena, any_machine_document_target(&manifest), &ignored) >=
               0 &&
           hash_map_has(current, machine->kernel.hex) &&
           hash_map_has(current, machine->initramfs.hex) &&
           hash_map_has(current, machine->template.digest) &&
           hash_map_has(current, machine->vmm.files);
}

static void add_outdated_boot_snapshots(int dir, const struct hash_map *current,
                                        struct arena *arena, struct text_list *garbage)
{
    auto_dir DIR *listing = folder_list(dir, BOOT_SNAPSHOTS_FOLDER);

    for (const char *name; (name = folder_next(listing));) {
        if (!is_current(dirfd(listing), name, current))
            LIST_ADD(arena, garbage, arena_format(arena, BOOT_SNAPSHOTS_FOLDER "/%s", name));
    }
}

static void add_unneeded(int dir, const char *folder, const struct hash_map *needed,
                         struct arena *arena, struct text_list *garbage)
{
    auto_dir DIR *listing = folder_list(dir, folder);

    /* A short name or one with a dot is a draft, which its maker removes. */
    for (const char *name; (name = folder_next(listing));) {
        if (!strchr(name, '.') && strlen(name) > UUID_LENGTH && !hash_map_has(needed, name))
            LIST_ADD(arena, garbage, arena_format(arena, "%s/%s", folder, name));
    }
}

int garbage_find(int node_dir, struct hash_map *needed, struct arena *arena, struct text_list *ret,
                 struct error *err)
{
    struct text_list garbage = {0};

    if (add_document(node_dir, KERNEL_ENTRY, read_catalog_entry, needed, err) < 0 ||
        add_document(node_dir, FIRECRACKER_INSTALLED, read_firecracker, needed, err) < 0 ||
        add_templates(node_dir, TEMPLATES_FOLDER, 0, needed, err) < 0)
        return error_pass(err);
    /* Boot snapshots are judged now, since what only an old sandbox needs serves no new one. */
    add_outdated_boot_snapshots(node_dir, needed, arena, &garbage);
    if (add_documents(node_dir, SNAPSHOTS_FOLDER, SNAPSHOT_MANIFEST, read_manifest, needed, err) <
            0 ||
        add_sandboxes(node_dir, SANDBOXES_FOLDER, needed, err) < 0 ||
        add_sandboxes(node_dir, ORPHANS_FOLDER, needed, err) < 0)
        return error_pass(err);
    add_unneeded(node_dir, ASSETS_FOLDER, needed, arena, &garbage);
    add_unneeded(node_dir, VMM_BUILDS_FOLDER, needed, arena, &garbage);
    *ret = garbage;
    return 0;
}
