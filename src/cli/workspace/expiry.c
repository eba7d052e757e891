/* Frees what the client's home keeps for working folders that are no longer used. */
#include "cli/workspace/history.h"
#include "cli/workspace/journal.h"
#include "cli/workspace/listing.h"

/* A snapshot can bring a workspace back after its last sandbox has gone. */
#define UNUSED_KEPT_S (30 * 24 * 3600)

static bool is_old(int dir, const char *name)
{
    struct stat status;

    return fstatat(dir, name, &status, 0) == 0 &&
           status.st_mtime < clock_wall_ms() / 1000 - UNUSED_KEPT_S;
}

static bool has_sandbox(const json_t *sandboxes, const char *id)
{
    for (size_t i = 0; i < json_array_size(sandboxes); i++) {
        if (text_equal(workspace_of(json_array_get(sandboxes, i)), id))
            return true;
    }
    return false;
}

static int mark_listing(int dir, const char *name, json_t *needed, struct error *err)
{
    auto_buffer struct buffer listing = {0};
    struct entry entry;

    if (listing_read(dir, name, &listing, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    for (struct bytes rest = buffer_bytes(&listing); listing_next(&rest, &entry) > 0;) {
        json_object_set_new(needed, entry.old.digest, json_true());
        json_object_set_new(needed, entry.new.digest, json_true());
    }
    return 0;
}

static int mark_workspace(int records, const char *id, json_t *needed, struct error *err)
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
static int mark_needed(const struct folder *folder, json_t *needed, struct error *err)
{
    auto_dir DIR *workspaces = folder_list(folder->records, ".");
    auto_dir DIR *pulls = folder_list(folder->state, PULLS_FOLDER);
    struct uuid id;
    int users = 0;

    for (const char *name; (name = folder_next(workspaces));) {
        auto_json json_t *record = NULL;

        if (!uuid_parse(name, &id))
            continue;
        if (workspace_read_record(folder->records, name, &record, err) < 0 && err->code != ENOENT)
            return error_pass(err);
        auto_free char *path = path_from_json(record, "folder");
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
    auto_json json_t *needed = json_object();
    auto_free char *state = folder_state_name(path);
    struct error ignored;

    if (folder_attach(&folder, path, FOLDER_IF_UNUSED, &ignored) < 0)
        return;
    int users = mark_needed(&folder, needed, &ignored);
    if (users == 0)
        (void)tree_remove(folder.records, state, &ignored);

    auto_dir DIR *objects = users > 0 ? folder_list(folder.objects, ".") : NULL;
    for (const char *name; (name = folder_next(objects));) {
        if (!json_object_get(needed, name))
            (void)unlinkat(folder.objects, name, 0);
    }
}

void workspaces_expire(struct client *client)
{
    struct error ignored;
    auto_fd int records = folder_open_records(&ignored);
    auto_dir DIR *listing = folder_list(records, ".");
    auto_json json_t *sandboxes = NULL, *folders = json_object();
    struct uuid id;

    for (const char *name; (name = folder_next(listing));) {
        auto_json json_t *record = NULL;

        if (!uuid_parse(name, &id) || !is_old(records, name) ||
            workspace_read_record(records, name, &record, &ignored) < 0 ||
            !workspace_is_of_server(record, client))
            continue;
        if (!sandboxes && client_list(client, "/v1/sandboxes", "", &sandboxes, &ignored) < 0)
            return;
        if (!has_sandbox(sandboxes, name) && tree_remove(records, name, &ignored) == 0)
            json_object_set_new(folders, json_get_text(record, "folder", ""), json_true());
    }
    for (void *at = json_object_iter(folders); at; at = json_object_iter_next(folders, at)) {
        auto_free char *path = url_unescaped(json_object_iter_key(at));
        collect(path);
    }
}
