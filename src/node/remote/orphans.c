#include "node/remote/orphans.h"

#include <stdio.h>

#include "lib/base/log.h"
#include "lib/snapshot/snapshot.h"
#include "node/calls.h"
#include "node/pool/capacity.h"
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
                       parcel_id(key));
}

json_t *orphans_list(const struct node *node)
{
    auto_dir DIR *listing = folder_list(node->dir, ORPHANS_FOLDER);
    json_t *keys = json_array();

    for (const char *name; (name = folder_next(listing));) {
        size_t length = strcspn(name, ".");
        auto_free char *key = text_format(SANDBOXES_FOLDER "/%.*s/%s", (int)length, name,
                                          name + length + (name[length] != '\0'));

        if (length == UUID_LENGTH && parcel_is_key(key))
            json_array_append_new(keys, json_string(key));
    }
    return keys;
}

/* A damaged document pins nothing, but the rest of the folder is still worth keeping. */
static json_t *machines_of(const struct node *node, const char *path)
{
    static const char *const names[] = {SANDBOX_RECORD, SANDBOX_SAVED "/" SNAPSHOT_MANIFEST};
    json_t *machines = json_object();
    struct error ignored;

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        auto_free char *file = text_format("%s/%s", path, names[i]);
        auto_json json_t *document = NULL;

        if (json_read_file(node->dir, file, INT32_MAX, &document, &ignored) >= 0)
            (void)json_object_set(machines, names[i], json_object_get(document, "machine"));
    }
    return machines;
}

/* Gives the folder a new key. */
static int move_in(const struct node *node, const char *path, const char *name, struct error *err)
{
    auto_fd int orphans = folder_make(node->dir, ORPHANS_FOLDER, 0700, err);
    auto_free char *key = parcel_new_key(name);
    auto_free char *place = path_of(key);
    auto_json json_t *machines = machines_of(node, path);

    /* A collection that is under way may see the folder in neither place. */
    pins_add(machines);
    if (orphans < 0 || file_sync(node->dir, ".", err) < 0)
        return error_pass(err);
    if (renameat(node->dir, path, node->dir, place) < 0)
        return error_set(err, errno, "move %s to %s", name, place);
    return 0;
}

/* By way of pool/, which is cleared at a start, so that no half folder is ever uploaded. */
static int remove_folder(const struct node *node, const char *key, struct error *err)
{
    auto_free char *path = path_of(key);

    if (renameat(node->dir, path, node->pool_dir, parcel_id(key)) < 0)
        return errno == ENOENT ? 0 : error_set(err, errno, "remove %s", path);
    if (file_sync(node->dir, ORPHANS_FOLDER, err) < 0)
        return error_pass(err);
    return tree_remove(node->pool_dir, parcel_id(key), err);
}

static int write_parcel(const struct node *node, const struct visit *visit, const char *key,
                        const char *path, struct error *err)
{
    struct archive_source source = {node->dir, path, stored_copy_leaves_out};
    auto_json json_t *machines = machines_of(node, path), *head = NULL;
    auto_json json_t *pins = asset_sync_pins_of(node, machines);

    if (parcel_pin(visit, key, pins, err) >= 0 && asset_sync_store(node, visit, pins, err) >= 0 &&
        parcel_upload(visit, key, &source, pins, &head, err) >= 0 &&
        parcel_commit(visit, key, head, err) >= 0)
        return 0;
    parcel_abandon(visit, key);
    return error_pass(err);
}

static int upload(const struct node *node, const struct visit *visit, const char *key,
                  struct error *err)
{
    auto_free char *path = path_of(key);
    auto_json json_t *copies = NULL;

    if (!file_exists(node->dir, path))
        return 0;
    if (parcel_survey(visit, key, &copies, err) < 0)
        return error_pass(err);

    /* A collection may remove what an earlier attempt left, so that key cannot be used again. */
    const json_t *earlier = json_object_get(copies, key);
    if (earlier && (!parcel_is_whole(earlier) || parcel_is_doomed(earlier)))
        return move_in(node, path, json_get_text(earlier, "name", ""), err);
    if (!earlier && write_parcel(node, visit, key, path, err) < 0)
        return error_pass(err);
    return remove_folder(node, key, err);
}

int orphans_upload(const struct node *node, const struct visit *visit, const char *key,
                   struct error *err)
{
    return asset_sync_take_turn(node, visit, key, upload, err);
}

static int delete_everywhere(const struct node *node, const struct visit *visit, const char *key,
                             struct error *err)
{
    return remove_folder(node, key, err) < 0 ? error_pass(err) : parcel_delete(visit, key, err);
}

int orphans_delete(const struct node *node, const struct visit *visit, const char *key,
                   struct error *err)
{
    return asset_sync_take_turn(node, visit, key, delete_everywhere, err);
}

/* An empty list ends the thread. */
static json_t *list_work(const struct node *node)
{
    scoped_lock(&lock);
    json_t *keys = orphans_list(node);

    is_uploading = json_array_size(keys) > 0;
    return keys;
}

static void *upload_all(void *argument)
{
    const struct node *node = argument;
    struct visit visit = {node->bucket};
    bool has_complained = false;
    struct error err;

    for (;;) {
        auto_json json_t *keys = list_work(node);
        struct pin_scope pins;
        bool failed = false;

        if (!json_array_size(keys))
            return NULL;
        pins_begin(&pins, PINS_OF_CALL, NULL);
        for (size_t i = 0; i < json_array_size(keys); i++)
            failed |=
                orphans_upload(node, &visit, json_string_value(json_array_get(keys, i)), &err) < 0;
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
    auto_free char *key = stored_copy_key(sandbox->dir, true);

    return file_exists(sandbox->dir, SANDBOX_RECORD) && (sandbox_is_live(sandbox) || !*key);
}

/* The VM must end in any case, or the sandbox could run in two places. */
static void save_and_end_vm(struct sandbox *sandbox)
{
    struct error err;

    if (!sandbox_is_live(sandbox))
        return;
    if (keeper_call(sandbox->dir, "vm.suspend", NULL, NULL, &err) < 0) {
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
    capacity_release(sandbox);
    sandbox_publish(sandbox, STATE_ABSENT, "", "");
    close_fd(&sandbox->dir);
    json_decref(take_pointer(sandbox->record));
    if (!is_kept)
        return tree_remove(node->dir, name, err);
    log_warning("this node had the only copy of a state of sandbox %s, which is kept as an orphan; "
                "see `berth orphan ls`",
                sandbox->id.text);
    orphans_upload_later(node);
    return file_sync(node->dir, ORPHANS_FOLDER, err);
}
