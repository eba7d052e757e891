#include "cli/workspace/migration.h"

#include "cli/client/client.h"
#include "cli/workspace/listing.h"
#include "cli/workspace/syncs.h"
#include "protocol/api/ids.h"

#define FIRST "first.json"
#define RECORD_LIMIT GIB

static int read_inventory(int dir, const char *name, struct arena *arena,
                          struct inventory_record *ret, struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (file_read(dir, name, RECORD_LIMIT, &text, err) < 0)
        return error_pass(err);
    return inventory_record_decode(buffer_bytes(&text), arena, ret, err);
}

/* state is an inventory's value, or NULL for a path that it lacks. */
static struct version version_of(const char *state)
{
    struct version version = {!state || *state == KIND_SPECIAL ? KIND_NONE : *state, .size = -1};

    if (state && version_has_content(&version))
        text_set(version.digest, sizeof(version.digest), state + 1);
    return version;
}

static void add_change(const char *escaped_path, const char *before, const char *after,
                       struct buffer *changes)
{
    auto_free char *path = url_unescaped(escaped_path);
    struct entry entry = {path, version_of(before), version_of(after)};

    if (!version_equal(&entry.old, &entry.new) && workspace_path_is_plain(path))
        listing_append(changes, &entry);
}

/* Writes the sync, with the difference between two inventories as its changes. */
static int write_sync(int dir, struct sync sync, struct text_map before, struct text_map after,
                      struct error *err)
{
    auto_hash_map struct hash_map unmatched = {0};
    auto_buffer struct buffer changes = {0};

    FOR_EACH (old, before)
        (void)hash_map_set(&unmatched, old->key, (void *)old->value);
    FOR_EACH (new, after)
        add_change(new->key, hash_map_remove(&unmatched, new->key), new->value, &changes);
    HASH_MAP_FOR_EACH (deleted, &unmatched)
        add_change(deleted->key, deleted->value, NULL, &changes);

    sync.record.changes = sync.id;
    if (sync_write_changes(dir, sync.id, buffer_bytes(&changes), err) < 0)
        return error_pass(err);
    return sync_write(dir, &sync, err);
}

/* If the file is a SANDBOX.json, this makes a pull of it that has the sandbox's UUID as its id. */
static int convert_pull(int dir, const char *name, struct uuid first_id, struct text_map first,
                        struct error *err)
{
    auto_free char *sandbox = bytes_to_text(bytes_of(name, strcspn(name, ".")));
    auto_arena struct arena arena = {0};
    struct inventory_record pulled = {0};
    struct sync pull = {
        .record = {SYNC_PULL, .sandbox = sandbox, .unmarked = some_flag(true), .parent = first_id}};
    struct stat status;

    if (!text_equal(name + strlen(sandbox), ".json") ||
        !prefixed_id_parse(bytes_of_text(sandbox), SANDBOX_PREFIX, &pull.id) ||
        fstatat(dir, name, &status, 0) < 0)
        return 0;
    pull.record.at_ms = (int64_t)status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000;
    if (read_inventory(dir, name, &arena, &pulled, err) < 0 ||
        write_sync(dir, pull, first, pulled.inventory, err) < 0)
        return error_pass(err);
    return sync_set_last_pull(dir, sandbox, pull.id, err);
}

int workspace_migrate(int dir, struct uuid id, struct error *err)
{
    auto_dir DIR *listing = folder_list(dir, ".");
    auto_arena struct arena arena = {0};
    struct inventory_record first = {0};

    if (read_inventory(dir, FIRST, &arena, &first, err) < 0 ||
        write_sync(dir, (struct sync){id, {SYNC_PUSH}}, (struct text_map){0}, first.inventory,
                   err) < 0)
        return error_pass(err);
    for (const char *name; (name = folder_next(listing));) {
        if (convert_pull(dir, name, id, first.inventory, err) < 0)
            return error_pass(err);
    }

    struct workspace_record record = {first.escaped_folder, first.server};
    return document_write(dir, WORKSPACE_RECORD, workspace_record_message(&record),
                          SURVIVES_POWER_CUT, err);
}
