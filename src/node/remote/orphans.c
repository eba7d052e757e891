#include "node/remote/orphans.h"

#include <stdio.h>

#include "lib/base/log.h"
#include "lib/snapshot/snapshot.h"
#include "node/pool/pins.h"
#include "node/remote/asset_sync.h"
#include "node/remote/stored_copy.h"
#include "node/sandbox/settle.h"

#define RETRY_DELAY_MS 10000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_uploading;

static char *path_of(const char *key)
{
    return text_format(ORPHANS_FOLDER "/%.*s.%s", UUID_LENGTH, strchr(key, '/') + 1,
                       bundle_id(key));
}

struct text_list orphans_list(const struct node *node, struct arena *arena)
{
    auto_dir DIR *listing = folder_list(node->dir, ORPHANS_FOLDER);
    struct text_list keys = {0};

    for (const char *name; (name = folder_next(listing));) {
        size_t length = strcspn(name, ".");
        auto_free char *key = text_format(SANDBOXES_FOLDER "/%.*s/%s", (int)length, name,
                                          name + length + (name[length] != '\0'));

        if (length == UUID_LENGTH && bundle_is_key(key))
            text_list_add(arena, &keys, key);
    }
    return keys;
}

/* The two machines in a sandbox's folder. Each is NULL if its document is missing or damaged, and
 * the rest of the folder is then still worth keeping. */
struct folder_machines {
    const struct machine *of_record, *of_memory;
};

static const struct machine *read_machine(const struct node *node, const char *folder,
                                          const char *name, struct arena *arena)
{
    struct any_machine_document *document = ARENA_NEW(arena, struct any_machine_document);
    const char *path = arena_format(arena, "%s/%s", folder, name);
    struct error ignored;

    if (document_read(node->dir, path, arena, any_machine_document_target(document), &ignored) < 0)
        return NULL;
    return &document->machine;
}

static struct folder_machines machines_of(const struct node *node, const char *path,
                                          struct arena *arena)
{
    return (struct folder_machines){
        read_machine(node, path, SANDBOX_RECORD, arena),
        read_machine(node, path, SANDBOX_SAVED "/" SNAPSHOT_MANIFEST, arena)};
}

/* Moves the folder at path to ORPHANS_FOLDER, under a new key for the bundle of that name. */
static int move_in(const struct node *node, const char *path, const char *name, struct error *err)
{
    auto_fd int orphans = folder_make(node->dir, ORPHANS_FOLDER, 0700, err);
    auto_free char *key = bundle_new_key(name);
    auto_free char *place = path_of(key);
    auto_arena struct arena arena = {0};
    struct folder_machines machines = machines_of(node, path, &arena);

    /* A collection that is under way may see the folder in neither place. */
    if (machines.of_record)
        pins_add_machine(machines.of_record);
    if (machines.of_memory)
        pins_add_machine(machines.of_memory);
    if (orphans < 0 || file_sync(node->dir, ".", err) < 0)
        return error_pass(err);
    if (renameat(node->dir, path, node->dir, place) < 0)
        return error_set(err, errno, "move %s to %s", name, place);
    return 0;
}

/* The folder is first moved to pool/, so that a crash leaves no half orphan to be uploaded. */
static int remove_folder(const struct node *node, const char *key, struct error *err)
{
    auto_free char *path = path_of(key);

    if (renameat(node->dir, path, node->pool_dir, bundle_id(key)) < 0)
        return errno == ENOENT ? 0 : error_set(err, errno, "remove %s", path);
    if (file_sync(node->dir, ORPHANS_FOLDER, err) < 0)
        return error_pass(err);
    return tree_remove(node->pool_dir, bundle_id(key), err);
}

static int write_bundle(const struct node *node, const struct bucket_session *session,
                        const char *key, const char *path, struct error *err)
{
    struct archive_source source = {node->dir, path, stored_copy_leaves_out};
    auto_arena struct arena arena = {0};
    struct folder_machines machines = machines_of(node, path, &arena);
    struct text_list pins =
        asset_sync_pins_of(node, machines.of_record, machines.of_memory, &arena);
    struct bundle_head head = {0};

    if (bundle_pin(session, key, pins, err) >= 0 &&
        asset_sync_store(node, session, pins, err) >= 0 &&
        bundle_upload(session, key, &source, pins, &head, err) >= 0 &&
        bundle_commit(session, key, &head, err) >= 0)
        return 0;
    bundle_abandon(session, key);
    return error_pass(err);
}

static int upload(const struct node *node, const struct bucket_session *session, const char *key,
                  struct error *err)
{
    auto_free char *path = path_of(key);
    auto_arena struct arena arena = {0};
    struct bundle_copy_list copies = {0};

    if (!file_exists(node->dir, path))
        return 0;
    if (bundle_survey(session, key, &arena, &copies, err) < 0)
        return error_pass(err);

    /* A collection may remove what an earlier attempt left, so that key cannot be used again. */
    const struct bundle_copy *earlier = bundle_copy_of(copies, key);
    if (earlier && (!bundle_is_whole(earlier) || bundle_is_doomed(earlier)))
        return move_in(node, path, earlier->name, err);
    if (!earlier && write_bundle(node, session, key, path, err) < 0)
        return error_pass(err);
    return remove_folder(node, key, err);
}

int orphans_upload(const struct node *node, const struct bucket_session *session, const char *key,
                   struct error *err)
{
    return asset_sync_take_turn(node, session, key, upload, err);
}

static int delete_everywhere(const struct node *node, const struct bucket_session *session,
                             const char *key, struct error *err)
{
    return remove_folder(node, key, err) < 0 ? error_pass(err) : bundle_delete(session, key, err);
}

int orphans_delete(const struct node *node, const struct bucket_session *session, const char *key,
                   struct error *err)
{
    return asset_sync_take_turn(node, session, key, delete_everywhere, err);
}

/* An empty list ends the thread. */
static struct text_list list_work(const struct node *node, struct arena *arena)
{
    scoped_lock(&lock);
    struct text_list keys = orphans_list(node, arena);

    is_uploading = keys.count > 0;
    return keys;
}

static void *upload_all(void *argument)
{
    const struct node *node = argument;
    struct bucket_session session = {node->bucket};
    bool has_complained = false;
    struct error err;

    for (;;) {
        auto_arena struct arena arena = {0};
        struct text_list keys = list_work(node, &arena);
        struct pin_scope pins;
        bool failed = false;

        if (!keys.count)
            return NULL;
        pins_begin(&pins, PINS_OF_CALL, NULL);
        FOR_EACH (key, keys)
            failed |= orphans_upload(node, &session, *key, &err) < 0;
        pins_end();
        if (failed && !has_complained)
            log_warning("an orphan stays on this node for now: %s", err.text);
        has_complained = failed;
        if (failed)
            clock_sleep_ms(RETRY_DELAY_MS);
    }
}

void orphans_upload_later(const struct node *node)
{
    scoped_lock(&lock);

    if (node->bucket && !is_uploading)
        is_uploading = thread_start(upload_all, (void *)node, NULL) == 0;
}

static bool has_only_copy(const struct sandbox *sandbox)
{
    auto_arena struct arena arena = {0};
    const char *key = stored_copy_key(sandbox->dir, true, &arena);

    return file_exists(sandbox->dir, SANDBOX_RECORD) && (sandbox_is_live(sandbox) || !*key);
}

/* The VM must end in any case, or the sandbox could run in two places. */
static void save_and_end_vm(struct sandbox *sandbox)
{
    struct error err;

    if (!sandbox_is_live(sandbox))
        return;
    if (keeper_call(sandbox->dir, rpc_vm_suspend(NULL, NULL, NULL), &err) < 0) {
        log_warning("sandbox %s keeps its disk, but loses its memory: %s", sandbox->id.text,
                    err.text);
        keeper_dismiss(sandbox->dir, &sandbox->keeper);
        (void)file_sync(sandbox->dir, SANDBOX_DISK, &err);
    }
    sandbox_settle(sandbox);
}

int orphans_discard(struct sandbox *sandbox, struct error *err)
{
    const struct node *node = sandbox->node;
    auto_free char *name = text_format(SANDBOXES_FOLDER "/%s", sandbox->id.text);
    bool is_kept = sandbox->dir >= 0 && has_only_copy(sandbox);

    if (is_kept) {
        save_and_end_vm(sandbox);
        if (move_in(node, name, name, err) < 0)
            return error_pass(err);
    } else if (sandbox->dir >= 0 && tree_remove(sandbox->dir, SANDBOX_RECORD, err) < 0) {
        return error_pass(err);
    }
    if (sandbox->dir >= 0)
        keeper_dismiss(sandbox->dir, &sandbox->keeper);
    capacity_release(&sandbox->share);
    sandbox_publish(sandbox, SANDBOX_DELETED, "", "");
    close_fd(&sandbox->dir);
    sandbox->record = NULL;
    if (!is_kept)
        return tree_remove(node->dir, name, err);
    log_warning("this node had the only copy of a state of sandbox %s, which is kept as an orphan; "
                "see `berth orphan ls`",
                sandbox->id.text);
    orphans_upload_later(node);
    return file_sync(node->dir, ORPHANS_FOLDER, err);
}
