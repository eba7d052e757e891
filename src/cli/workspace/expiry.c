#include "cli/workspace/expiry.h"

#include "cli/workspace/journal.h"
#include "cli/workspace/listing.h"

/* A workspace is kept this long after its last use, because a fork of a snapshot can bring it back
 * after its last sandbox has gone. */
#define UNUSED_KEPT_S (30 * 24 * 3600)

static bool is_old(int dir, const char *name)
{
    struct stat status;

    return fstatat(dir, name, &status, 0) == 0 &&
           status.st_mtime < clock_wall_ms() / 1000 - UNUSED_KEPT_S;
}

static bool has_sandbox(struct sandbox_view_list sandboxes, struct uuid workspace)
{
    struct uuid id;

    FOR_EACH (sandbox, sandboxes) {
        if (workspace_of(&sandbox->settings, &id) && text_equal(id.text, workspace.text))
            return true;
    }
    return false;
}

static int mark_listing(int dir, const char *name, struct hash_map *needed, struct error *err)
{
    auto_buffer struct buffer listing = {0};
    struct entry entry;

    if (listing_read(dir, name, &listing, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    for (struct bytes rest = buffer_bytes(&listing); listing_next(&rest, &entry) > 0;) {
        (void)hash_map_set(needed, entry.old.digest, NULL);
        (void)hash_map_set(needed, entry.new.digest, NULL);
    }
    return 0;
}

static int mark_workspace(int records, const char *id, struct hash_map *needed, struct error *err)
{
    auto_free char *path = text_format("%s/" SYNCS_FOLDER, id);
    auto_dir DIR *syncs = folder_list(records, path);

    for (const char *name; (name = folder_next(syncs));) {
        if (text_equal(strchr(name, '.'), ".changes") &&
            mark_listing(dirfd(syncs), name, needed, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* Returns how many workspaces and pulls need the folder's records. */
static int mark_needed(const struct folder *folder, struct hash_map *needed, struct error *err)
{
    auto_dir DIR *workspaces = folder_list(folder->records, ".");
    auto_dir DIR *pulls = folder_list(folder->state, PULLS_FOLDER);
    struct uuid id;
    int users = 0;

    for (const char *name; (name = folder_next(workspaces));) {
        auto_arena struct arena arena = {0};
        struct workspace_record record = {.escaped_folder = ""};

        if (!uuid_parse(name, &id))
            continue;
        if (workspace_read_record(folder->records, id, &arena, &record, err) < 0 &&
            err->code != ENOENT)
            return error_pass(err);
        auto_free char *path = url_unescaped(record.escaped_folder);
        if (text_equal(path, folder->path) && ++users &&
            mark_workspace(folder->records, name, needed, err) < 0)
            return error_pass(err);
    }
    for (const char *name; (name = folder_next(pulls));) {
        auto_free char *steps = text_format("%s/" JOURNAL_STEPS, name);

        if (is_old(dirfd(pulls), name)
                ? tree_remove(dirfd(pulls), name, err) < 0
                : ++users && mark_listing(dirfd(pulls), steps, needed, err) < 0)
            return error_pass(err);
    }
    return users;
}

static void collect(const char *path)
{
    auto_folder struct folder folder = FOLDER_CLOSED;
    auto_hash_map struct hash_map needed = {0};
    auto_free char *state = folder_state_name(path);
    struct error ignored;

    if (folder_attach(&folder, path, FOLDER_IF_UNUSED, &ignored) < 0)
        return;
    int users = mark_needed(&folder, &needed, &ignored);
    if (users == 0)
        (void)tree_remove(folder.records, state, &ignored);

    auto_dir DIR *objects = users > 0 ? folder_list(folder.objects, ".") : NULL;
    for (const char *name; (name = folder_next(objects));) {
        if (!hash_map_has(&needed, name))
            (void)unlinkat(folder.objects, name, 0);
    }
}

void workspaces_expire(struct client *client)
{
    struct error ignored;
    auto_fd int records = folder_open_records(&ignored);
    auto_dir DIR *listing = folder_list(records, ".");
    auto_hash_map struct hash_map folders = {0};
    auto_arena struct arena arena = {0};
    struct sandbox_view_list sandboxes = {0};
    struct uuid id;

    for (const char *name; (name = folder_next(listing));) {
        struct workspace_record record = {0};

        if (!uuid_parse(name, &id) || !is_old(records, name) ||
            workspace_read_record(records, id, &arena, &record, &ignored) < 0 ||
            !workspace_is_of_server(&record, client))
            continue;
        if (!sandboxes.items && client_list(client, "/v1/sandboxes", "", &arena,
                                            sandbox_view_list_target(&sandboxes), &ignored) < 0)
            return;
        if (!has_sandbox(sandboxes, id) && tree_remove(records, name, &ignored) == 0)
            (void)hash_map_set(&folders, record.escaped_folder, NULL);
    }
    HASH_MAP_FOR_EACH (folder, &folders) {
        auto_free char *path = url_unescaped(folder->key);
        collect(path);
    }
}
