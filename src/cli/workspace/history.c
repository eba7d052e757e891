#include "cli/workspace/history.h"

#include "cli/workspace/bases.h"

#define SYNC_FORMAT 1

static int read_sync(const struct workspace *workspace, const char *id, json_t **ret,
                     struct error *err)
{
    struct uuid parsed;

    if (!uuid_parse(id, &parsed))
        return error_say(err, ENOENT, "a sync's id is malformed");

    auto_free char *path = text_format(SYNCS_FOLDER "/%s.json", parsed.text);
    if (json_read_file(workspace->dir, path, SYNC_FORMAT, ret, err) < 0)
        return error_pass(err);
    return json_object_set_new(*ret, "id", json_string(parsed.text));
}

/* The sync and its ancestors, the oldest first. */
static int read_line(const struct workspace *workspace, const char *id, json_t **ret,
                     struct error *err)
{
    auto_json json_t *line = json_array();

    for (json_t *sync = NULL; id; id = json_get_text(sync, "parent", NULL)) {
        if (read_sync(workspace, id, &sync, err) < 0)
            return error_pass(err);
        json_array_insert_new(line, 0, sync);
    }
    *ret = take_pointer(line);
    return 0;
}

static bool is_pull(const json_t *sync)
{
    return text_equal(json_get_text(sync, "kind", NULL), "pull");
}

static int read_changes(const struct workspace *workspace, const json_t *sync, struct buffer *ret,
                        struct error *err)
{
    auto_free char *path =
        text_format(SYNCS_FOLDER "/%s.changes", json_get_text(sync, "changes", ""));
    int result = listing_read(workspace->dir, path, ret, err);

    return result == -ENOENT && is_pull(sync) ? 0 : result;
}

static int replay(struct workspace *workspace, const json_t *sync, enum replaying how,
                  struct error *err)
{
    auto_buffer struct buffer changes = {0};
    const char *branch = json_get_text(sync, "branch", NULL);
    struct entry entry;

    if (read_changes(workspace, sync, &changes, err) < 0)
        return error_pass(err);
    for (struct bytes rest = buffer_bytes(&changes); listing_next(&rest, &entry) > 0;) {
        if (base_replay(&workspace->folder, &entry, how, err) < 0)
            return error_pass(err);
    }
    if (branch) {
        free(workspace->branch);
        workspace->branch = url_unescaped(branch);
    }
    return 0;
}

/* A sibling's pull counts only for as long as the pull that replaced it does. */
static bool has_lapsed(const struct workspace *workspace, const json_t *sync)
{
    const char *replacer = json_get_text(sync, "replaced_by", NULL);
    auto_free char *path = replacer ? text_format(SYNCS_FOLDER "/%s.changes", replacer) : NULL;

    return path && !file_exists(workspace->dir, path);
}

/* Counts the pulls among these that are not counted yet. */
static int adopt(struct workspace *workspace, const json_t *syncs, json_t *counted,
                 enum replaying how, struct error *err)
{
    for (size_t i = 0; i < json_array_size(syncs); i++) {
        json_t *sync = json_array_get(syncs, i);
        const char *changes = json_get_text(sync, "changes", "");

        if (!is_pull(sync) || json_object_get(counted, changes) || has_lapsed(workspace, sync))
            continue;
        if (replay(workspace, sync, how, err) < 0)
            return error_pass(err);
        json_object_set_new(counted, changes, json_true());
        if (how == REPLAY_REPLACED)
            json_object_set_new(sync, "replaced_by", json_null());
        json_array_append(workspace->unwritten, sync);
    }
    return 0;
}

static int replay_line(struct workspace *workspace, const json_t *line, json_t *counted,
                       struct error *err)
{
    for (size_t i = 0; i < json_array_size(line); i++) {
        const json_t *sync = json_array_get(line, i);
        const char *changes = json_get_text(sync, "changes", "");
        bool is_copy = !text_equal(changes, json_get_text(sync, "id", NULL));

        if (has_lapsed(workspace, sync))
            continue;
        json_object_set_new(counted, changes, json_true());
        if (replay(workspace, sync,
                   !is_pull(sync) ? REPLAY_PUSH
                   : is_copy      ? REPLAY_ADOPTED
                                  : REPLAY_PULL,
                   err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int read_last_pull(const struct workspace *workspace, const char *sandbox_id, json_t **ret,
                          struct error *err)
{
    auto_free char *escaped = url_escaped(sandbox_id);
    auto_free char *path = text_format("sandboxes/%s.json", escaped);
    auto_json json_t *state = NULL;

    if (json_read_file(workspace->dir, path, SYNC_FORMAT, &state, err) < 0 && err->code != ENOENT)
        return error_pass(err);
    return read_line(workspace, json_get_text(state, "last_pull", NULL), ret, err);
}

/* A parent that was not running could not be marked, so its fork holds an older mark. */
static int read_parents_unmarked(const struct workspace *workspace, json_t *into, struct error *err)
{
    const char *parent = json_get_text(workspace->sandbox, "origin_sandbox_id", NULL);
    const char *origin = json_get_text(workspace->sandbox, "origin_snapshot_id", NULL);
    auto_json json_t *line = NULL, *snapshot = NULL;
    int64_t forked_at_ms = 0;

    if (!parent || !origin)
        return 0;
    if (read_last_pull(workspace, parent, &line, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(line); i++) {
        json_t *sync = json_array_get(line, i);

        if (!json_get_flag(sync, "unmarked", false))
            continue;
        if (!snapshot &&
            client_get(workspace->client, &snapshot, err, "/v1/snapshots/%s", origin) < 0)
            return err->code == ENOENT ? 0 : error_pass(err);
        if (clock_parse(json_get_text(snapshot, "created_at", ""), &forked_at_ms) &&
            json_get_integer(sync, "at_ms", 0) <= forked_at_ms)
            json_array_append(into, sync);
    }
    return 0;
}

static int is_sync_file(const struct dirent *entry)
{
    return strlen(entry->d_name) > UUID_LENGTH && text_equal(entry->d_name + UUID_LENGTH, ".json");
}

/* Ids sort by age. */
static int read_all(const struct workspace *workspace, json_t *into, struct error *err)
{
    struct dirent **names = NULL;
    int count = scandirat(workspace->dir, SYNCS_FOLDER, &names, is_sync_file, alphasort);
    int result = count < 0 ? error_set(err, errno, "list the earlier pulls") : 0;

    for (int i = 0; i < count; i++) {
        json_t *sync = NULL;

        names[i]->d_name[UUID_LENGTH] = '\0';
        if (result == 0 && (result = read_sync(workspace, names[i]->d_name, &sync, err)) == 0)
            json_array_append_new(into, sync);
        free(names[i]);
    }
    free((void *)names);
    return result;
}

static void load_stamps(struct workspace *workspace)
{
    const char *sources[] = {workspace->sandbox_id,
                             json_get_text(workspace->last_sync, "sandbox", "")};

    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        auto_free char *path = text_format("sandboxes/%s.stamps", sources[i]);

        if (stamps_load(workspace->dir, path, &workspace->folder.table, true))
            return;
    }
}

/* A workspace from the earlier format has a first sync of its own id, and guests with no mark. */
static int read_marked_line(struct workspace *workspace, json_t **ret, struct error *err)
{
    auto_free char *id = text_copy(*workspace->mark ? workspace->mark : workspace->id.text);
    char *question_mark = strchr(id, '?');

    if (question_mark)
        *question_mark = '\0';
    int result = read_line(workspace, id, ret, err);
    if (result == -ENOENT && !*workspace->mark)
        return read_line(workspace, NULL, ret, err);
    if (result == -ENOENT)
        return error_say(err, EINVAL,
                         "this BERTH_HOME has no record of the sandbox's last push or pull; work "
                         "from where that was made, or use `berth cp`");
    if (result < 0 || !question_mark)
        return result;

    size_t last = json_array_size(*ret) - 1;
    workspace->cut_push = last ? json_incref(json_array_get(*ret, last)) : NULL;
    return json_array_remove(*ret, last);
}

int history_load(struct workspace *workspace, enum history_scope scope, struct error *err)
{
    auto_json json_t *line = NULL, *later = NULL;
    auto_json json_t *counted = json_object(), *others = json_array();

    workspace->unwritten = json_array();
    if (read_marked_line(workspace, &line, err) < 0)
        return error_pass(err);
    workspace->last_sync = json_incref(json_array_get(line, json_array_size(line) - 1));
    workspace->sent_tips = json_incref(json_object_get(json_array_get(line, 0), "tips"));
    load_stamps(workspace);
    if (!workspace->last_sync)
        return 0;
    if (replay_line(workspace, line, counted, err) < 0 ||
        read_last_pull(workspace, workspace->sandbox_id, &later, err) < 0 ||
        (!json_array_size(later) && read_parents_unmarked(workspace, later, err) < 0) ||
        adopt(workspace, later, counted, REPLAY_ADOPTED, err) < 0 ||
        (scope == HISTORY_WITH_SIBLINGS && read_all(workspace, others, err) < 0))
        return error_pass(err);
    return adopt(workspace, others, counted, REPLAY_REPLACED, err);
}

int history_require(const struct workspace *workspace, struct error *err)
{
    return workspace->last_sync
               ? 0
               : error_say(err, EINVAL,
                           "the copy of %s into this sandbox never ended; `berth push %s` "
                           "completes it",
                           workspace->folder.path, workspace_sandbox_name(workspace));
}

int history_list_unconfirmed(struct workspace *workspace, struct rows *ret, struct error *err)
{
    auto_buffer struct buffer changes = {0};
    struct entry entry;

    if (workspace->cut_push && read_changes(workspace, workspace->cut_push, &changes, err) < 0)
        return error_pass(err);
    for (struct bytes rest = buffer_bytes(&changes); listing_next(&rest, &entry) > 0;)
        rows_add(ret, path_table_get(&workspace->folder.table, entry.path));
    return 0;
}

int history_confirm_push(struct workspace *workspace, struct error *err)
{
    auto_buffer struct buffer changes = {0}, settled = {0};
    struct uuid id = uuid_new();
    struct entry entry;

    if (!workspace->cut_push)
        return 0;
    if (read_changes(workspace, workspace->cut_push, &changes, err) < 0)
        return error_pass(err);
    for (struct bytes rest = buffer_bytes(&changes); listing_next(&rest, &entry) > 0;) {
        struct row *row = path_table_get(&workspace->folder.table, entry.path);
        const struct version *found = &row->guest.version;

        /* A lost VM leaves a file empty that it had not synced. That is nobody's work. */
        if (version_is_file(found) && !found->size && entry.written.size)
            entry.new = *found;
        else if (!version_equal(found, &entry.written))
            continue;
        if (base_replay(&workspace->folder, &entry, REPLAY_PUSH, err) < 0)
            return error_pass(err);
        listing_append(&settled, &entry);
    }
    json_object_set_new(workspace->cut_push, "changes", json_string(id.text));
    json_array_append_new(workspace->unwritten, take_pointer(workspace->cut_push));
    return history_write_changes(workspace->dir, id.text, buffer_bytes(&settled), err);
}

int history_check_branch(struct workspace *workspace, bool accepts, struct error *err)
{
    return repositories_check_branch(&workspace->repositories, workspace->branch, accepts, err);
}

int history_write_sync(int dir, const char *sync, json_t *document, struct error *err)
{
    auto_free char *name = text_format("%s.json", sync);
    auto_fd int syncs = folder_make(dir, SYNCS_FOLDER, 0700, err);

    json_object_set_new(document, "format", json_integer(SYNC_FORMAT));
    return syncs < 0 ? syncs : json_write_file(syncs, name, document, SURVIVES_POWER_CUT, err);
}

int history_write_changes(int dir, const char *sync, struct bytes changes, struct error *err)
{
    auto_free char *name = text_format("%s.changes", sync);
    auto_fd int syncs = folder_make(dir, SYNCS_FOLDER, 0700, err);

    return syncs < 0 ? syncs : file_replace(syncs, name, changes, 0600, SURVIVES_POWER_CUT, err);
}

int history_set_last_pull(int dir, const char *sandbox_id, const char *sync, struct error *err)
{
    auto_free char *name = text_format("%s.json", sandbox_id);
    auto_json json_t *state = json_pack("{si ss}", "format", SYNC_FORMAT, "last_pull", sync);
    auto_fd int sandboxes = folder_make(dir, "sandboxes", 0700, err);

    return sandboxes < 0 ? sandboxes
                         : json_write_file(sandboxes, name, state, SURVIVES_POWER_CUT, err);
}

static int append_sync(struct workspace *workspace, json_t *sync, const struct uuid *id,
                       struct error *err)
{
    json_object_del(sync, "id");
    json_object_del(sync, "parent");
    if (workspace->last_sync)
        json_object_set(sync, "parent", json_object_get(workspace->last_sync, "id"));
    if (history_write_sync(workspace->dir, id->text, sync, err) < 0)
        return error_pass(err);
    json_object_set_new(sync, "id", json_string(id->text));
    json_decref(workspace->last_sync);
    workspace->last_sync = json_incref(sync);
    return 0;
}

int history_add(struct workspace *workspace, const char *kind, json_t *extra, struct uuid *ret,
                struct error *err)
{
    const char *branch = NULL;

    if (repositories_find_branch(&workspace->repositories, &branch, err) < 0)
        return error_pass(err);
    *ret = uuid_new();
    for (size_t i = 0; i < json_array_size(workspace->unwritten); i++) {
        json_t *earlier = json_array_get(workspace->unwritten, i);
        struct uuid copy = uuid_new();

        if (json_is_null(json_object_get(earlier, "replaced_by")))
            json_object_set_new(earlier, "replaced_by", json_string(ret->text));
        if (append_sync(workspace, earlier, &copy, err) < 0)
            return error_pass(err);
    }
    json_array_clear(workspace->unwritten);

    auto_json json_t *sync = json_pack(
        "{ss ss ss so* sI}", "kind", kind, "changes", ret->text, "sandbox", workspace->sandbox_id,
        "branch", branch ? path_to_json(branch) : NULL, "at_ms", (json_int_t)clock_wall_ms());
    if (extra)
        json_object_update(sync, extra);
    return append_sync(workspace, sync, ret, err);
}

int history_revoke(int records, const char *workspace_id, const char *sync, struct error *err)
{
    auto_free char *syncs = text_format("%s/" SYNCS_FOLDER, workspace_id);
    auto_free char *path = text_format("%s/%s.changes", syncs, sync);

    if (unlinkat(records, path, 0) < 0)
        return errno == ENOENT ? 0 : error_set(err, errno, "remove %s", path);
    return file_sync(records, syncs, err);
}
