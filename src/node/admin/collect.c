/* node.collect: removes the bases, assets and engines that nothing needs.
 *
 * A thing is needed if it is pinned or a document names it. Every string of a document counts, so a
 * field that is added later protects its asset without this file knowing of it. */
#include <sys/file.h>

#include "lib/image/catalog.h"
#include "lib/snapshot/snapshot.h"
#include "node/admin/staging.h"
#include "node/calls.h"
#include "node/pool/machine.h"
#include "node/pool/pins.h"
#include "node/remote/orphans.h"
#include "node/remote/remote.h"
#include "node/sandbox/sealer.h"
#include "protocol/reasons.h"

#define DOCUMENT_DEPTH 3
#define UNUSED_MS 3600000

static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

void collect_add_strings(json_t *value, json_t *set)
{
    const char *key;
    json_t *inner;

    if (json_is_string(value))
        json_object_set(set, json_string_value(value), json_true());
    json_object_foreach (value, key, inner)
        collect_add_strings(inner, set);
}

/* One that cannot be read may need anything, so that ends the collection. */
static int add_document(int dir, const char *path, json_t *set, struct error *err)
{
    auto_json json_t *document = NULL;

    if (json_read_file(dir, path, INT32_MAX, &document, err) < 0)
        return err->code == ENOENT ? 0 : error_wrap(err, "nothing was collected");
    collect_add_strings(document, set);
    return 0;
}

/* The named document in each entry of the folder. */
static int add_documents(int dir, const char *folder, const char *name, json_t *set,
                         struct error *err)
{
    auto_dir DIR *listing = folder_list(dir, folder);

    if (!listing && errno != ENOENT)
        return error_set(err, errno, "list %s", folder);
    for (const char *entry; (entry = folder_next(listing));) {
        auto_free char *path = text_format("%s/%s/%s", folder, entry, name);
        if (add_document(dir, path, set, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int add_templates(int dir, const char *path, int depth, json_t *set, struct error *err)
{
    if (depth == DOCUMENT_DEPTH)
        return text_equal(strrchr(path, '.'), ".json") ? add_document(dir, path, set, err) : 0;

    auto_dir DIR *listing = folder_list(dir, path);
    if (!listing)
        return errno == ENOENT ? 0 : error_set(err, errno, "list %s", path);
    for (const char *name; (name = folder_next(listing));) {
        if (add_templates(dirfd(listing), name, depth + 1, set, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* What a sandbox made now would use. */
static int add_current(const struct node *node, json_t *set, struct error *err)
{
    auto_json json_t *machine = NULL;

    if (machine_compose(node, DEFAULT_PROJECT, NULL, NULL, &machine, err) < 0 ||
        add_document(node->dir, "kernel.json", set, err) < 0 ||
        add_document(node->dir, "firecracker.json", set, err) < 0)
        return error_pass(err);
    collect_add_strings(machine, set);
    remote_add_cached(node, set);
    return add_templates(node->dir, "templates", 0, set, err);
}

static void add_outdated_boot_snapshots(const struct node *node, const json_t *current,
                                        json_t *garbage)
{
    auto_dir DIR *listing = folder_list(node->dir, BOOT_SNAPSHOTS_FOLDER);
    struct error ignored;

    for (const char *name; (name = folder_next(listing));) {
        auto_free char *path = text_format("%s/" SNAPSHOT_MANIFEST, name);
        auto_json json_t *manifest = NULL;

        (void)json_read_file(dirfd(listing), path, INT32_MAX, &manifest, &ignored);
        const json_t *machine = json_object_get(manifest, "machine");
        const char *needs[] = {
            json_get_text(machine, "kernel", "none"), json_get_text(machine, "initramfs", "none"),
            json_get_text(json_object_get(machine, "template"), "digest", "none"),
            json_get_text(json_object_get(machine, "engine"), "files", "none")};
        size_t met = 0;
        while (met < COUNT_OF(needs) && json_object_get(current, needs[met]))
            met++;
        if (met < COUNT_OF(needs))
            json_array_append_new(garbage, json_sprintf(BOOT_SNAPSHOTS_FOLDER "/%s", name));
    }
}

static void add_unneeded(int dir, const char *folder, const json_t *needed, json_t *garbage)
{
    auto_dir DIR *listing = folder_list(dir, folder);

    /* Other names are drafts, which their makers remove. */
    for (const char *name; (name = folder_next(listing));) {
        if (!strchr(name, '.') && strlen(name) > UUID_LENGTH && !json_object_get(needed, name))
            json_array_append_new(garbage, json_sprintf("%s/%s", folder, name));
    }
}

static int find_garbage(const struct node *node, json_t *garbage, struct error *err)
{
    auto_json json_t *needed = json_object();
    int dir = node->dir;

    if (add_current(node, needed, err) < 0)
        return error_pass(err);
    add_outdated_boot_snapshots(node, needed, garbage);
    if (add_documents(dir, SNAPSHOTS_FOLDER, SNAPSHOT_MANIFEST, needed, err) < 0 ||
        add_documents(dir, SANDBOXES_FOLDER, SANDBOX_RECORD, needed, err) < 0 ||
        add_documents(dir, SANDBOXES_FOLDER, SANDBOX_SAVED "/" SNAPSHOT_MANIFEST, needed, err) <
            0 ||
        add_documents(dir, ORPHANS_FOLDER, SANDBOX_RECORD, needed, err) < 0 ||
        add_documents(dir, ORPHANS_FOLDER, SANDBOX_SAVED "/" SNAPSHOT_MANIFEST, needed, err) < 0)
        return error_pass(err);
    add_unneeded(dir, "assets", needed, garbage);
    add_unneeded(dir, "engines", needed, garbage);
    return 0;
}

static int remove_garbage(const struct node *node, int64_t *freed, struct error *err)
{
    auto_json json_t *garbage = json_array();
    int result = find_garbage(node, garbage, err);

    for (size_t i = 0; result >= 0 && i < json_array_size(garbage); i++) {
        const char *path = json_string_value(json_array_get(garbage, i));

        if (!pins_begin_removal(strchr(path, '/') + 1))
            continue;
        *freed += storage_exclusive_bytes(node->dir, path);
        result = tree_remove(node->dir, path, err);
        pins_end_removal();
    }
    return result;
}

static int collect_unneeded(const struct node *node, int64_t *freed, struct error *err)
{
    auto_fd int setup = openat(node->home, "setup.lock", O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

    if (setup < 0 || flock(setup, LOCK_SH | LOCK_NB) < 0)
        return error_refuse(err, EBUSY, REASON_SETUP_RUNNING,
                            "berth setup is running; try again later");
    catalog_expire(node->dir);
    pins_begin_collection();
    int result = remove_garbage(node, freed, err);
    pins_end_collection();
    return result;
}

void collect_now(const struct node *node)
{
    int64_t freed = 0;
    struct error ignored;

    /* The caller's own work is over. */
    pins_end();
    scoped_lock(&one_at_a_time);
    (void)collect_unneeded(node, &freed, &ignored);
}

static int collect(void *node, struct call *call, struct error *err)
{
    int64_t freed = 0;

    scoped_lock(&one_at_a_time);
    staging_clear(node);
    sealer_add_all(node);
    if (remote_evict(node, json_get_integer(call->request, "unused_ms", UNUSED_MS), &freed, err) <
            0 ||
        collect_unneeded(node, &freed, err) < 0)
        return error_pass(err);
    call->result = json_pack("{s:I}", "freed_bytes", (json_int_t)freed);
    return 0;
}

const struct call_handler collect_calls[] = {
    {CALL_NODE_COLLECT, collect},
    {0},
};
