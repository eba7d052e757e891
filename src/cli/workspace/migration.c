/* Format 1 had first.json, {format, folder, server, inventory}, and after a pull the same in
 * SANDBOX.json. An inventory is {PATH: MARK}, and a mark is a kind with any digest after it. Those
 * files stay, so a conversion that is cut short can be made again. */
#include "cli/workspace/history.h"
#include "cli/workspace/listing.h"

#define FIRST "first.json"
#define RECORD_LIMIT GIB
#define SANDBOX_PREFIX "sbx_"

static int read_old_record(int dir, const char *name, json_t **ret, struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (file_read(dir, name, RECORD_LIMIT, &text, err) < 0)
        return error_pass(err);
    return json_parse(buffer_bytes(&text), ret, err);
}

static struct version version_of(const json_t *inventory, const char *key)
{
    const char *mark = json_get_text(inventory, key, "");
    struct version version = {*mark == KIND_SPECIAL ? KIND_NONE : *mark, .size = -1};

    if (version_has_content(&version))
        text_set(version.digest, sizeof(version.digest), mark + 1);
    return version;
}

static int write_sync(int dir, const char *id, const json_t *before, const json_t *after,
                      json_t *sync, struct error *err)
{
    auto_json json_t *keys = json_copy((json_t *)after);
    auto_buffer struct buffer changes = {0};

    json_object_update(keys, (json_t *)before);
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at)) {
        const char *key = json_object_iter_key(at);
        auto_free char *path = url_unescaped(key);
        struct entry entry = {path, version_of(before, key), version_of(after, key)};

        if (!version_equal(&entry.old, &entry.new) && workspace_path_is_plain(path))
            listing_append(&changes, &entry);
    }
    json_object_set_new(sync, "changes", json_string(id));
    if (history_write_changes(dir, id, buffer_bytes(&changes), err) < 0)
        return error_pass(err);
    return history_write_sync(dir, id, sync, err);
}

static int convert_pull(int dir, const char *name, const char *id, const json_t *first,
                        struct error *err)
{
    auto_free char *sandbox = bytes_to_text(bytes_of(name, strcspn(name, ".")));
    auto_json json_t *record = NULL;
    struct stat status;
    struct uuid sync;

    if (!text_starts_with(name, SANDBOX_PREFIX) || !text_equal(name + strlen(sandbox), ".json") ||
        !uuid_parse(sandbox + strlen(SANDBOX_PREFIX), &sync) || fstatat(dir, name, &status, 0) < 0)
        return 0;

    auto_json json_t *pull =
        json_pack("{ss ss ss sI sb}", "kind", "pull", "parent", id, "sandbox", sandbox, "at_ms",
                  (json_int_t)status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000,
                  "unmarked", true);
    if (read_old_record(dir, name, &record, err) < 0 ||
        write_sync(dir, sync.text, json_object_get(first, "inventory"),
                   json_object_get(record, "inventory"), pull, err) < 0)
        return error_pass(err);
    return history_set_last_pull(dir, sandbox, sync.text, err);
}

int workspace_migrate(int dir, const char *id, struct error *err)
{
    auto_json json_t *first = NULL, *push = json_pack("{ss}", "kind", "push");
    auto_dir DIR *listing = folder_list(dir, ".");

    if (read_old_record(dir, FIRST, &first, err) < 0 ||
        write_sync(dir, id, NULL, json_object_get(first, "inventory"), push, err) < 0)
        return error_pass(err);
    for (const char *name; (name = folder_next(listing));) {
        if (convert_pull(dir, name, id, first, err) < 0)
            return error_pass(err);
    }
    auto_json json_t *record = json_pack("{si ss ss s[]}", "format", WORKSPACE_FORMAT, "folder",
                                         json_get_text(first, "folder", ""), "server",
                                         json_get_text(first, "server", ""), "patterns");
    return json_write_file(dir, WORKSPACE_RECORD, record, SURVIVES_POWER_CUT, err);
}
