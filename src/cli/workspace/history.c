#include "cli/workspace/history.h"

#include "cli/workspace/bases.h"
#include "protocol/api/snapshots.h"

static int replay(struct workspace *workspace, const struct sync *sync, enum replaying how,
                  struct error *err)
{
    auto_buffer struct buffer changes = {0};
    struct entry entry;

    if (sync_read_changes(workspace->dir, sync, &changes, err) < 0)
        return error_pass(err);
    for (struct bytes rest = buffer_bytes(&changes); listing_next(&rest, &entry) > 0;) {
        if (base_replay(&workspace->folder, &entry, how, err) < 0)
            return error_pass(err);
    }
    if (sync->record.escaped_branch) {
        free(workspace->branch);
        workspace->branch = url_unescaped(sync->record.escaped_branch);
    }
    return 0;
}

/* A sibling's pull counts only for as long as the pull that replaced it does. */
static bool has_lapsed(const struct workspace *workspace, const struct sync *sync)
{
    return *sync->record.replaced_by.text &&
           !sync_has_changes(workspace->dir, sync->record.replaced_by);
}

/* Replays the pulls among these syncs whose changes are not in the set `counted` yet. */
static int adopt(struct workspace *workspace, struct sync_list syncs, struct hash_map *counted,
                 enum replaying how, struct error *err)
{
    FOR_EACH (sync, syncs) {
        if (sync->record.kind != SYNC_PULL || has_lapsed(workspace, sync) ||
            !hash_map_set(counted, sync->record.changes.text, NULL))
            continue;
        if (replay(workspace, sync, how, err) < 0)
            return error_pass(err);
        sync->is_being_replaced = how == REPLAY_REPLACED;
        LIST_ADD(&workspace->arena, &workspace->unwritten, *sync);
    }
    return 0;
}

static int replay_line(struct workspace *workspace, struct sync_list line, struct hash_map *counted,
                       struct error *err)
{
    FOR_EACH (sync, line) {
        bool is_copy = !text_equal(sync->record.changes.text, sync->id.text);
        enum replaying how = sync->record.kind == SYNC_PUSH ? REPLAY_PUSH
                             : is_copy                      ? REPLAY_ADOPTED
                                                            : REPLAY_PULL;

        if (has_lapsed(workspace, sync))
            continue;
        (void)hash_map_set(counted, sync->record.changes.text, NULL);
        if (replay(workspace, sync, how, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* A pull from a sandbox that was not running could not set its mark, so a later fork of it holds
 * an older mark. This finds such pulls from before the fork. */
static int read_parents_unmarked(struct workspace *workspace, struct sync_list *into,
                                 struct error *err)
{
    const char *parent = workspace->sandbox.origin_sandbox_id;
    const char *origin = workspace->sandbox.origin_snapshot_id;
    struct snapshot_view snapshot = {0};
    struct sync_list line = {0};

    if (!parent || !origin)
        return 0;
    if (syncs_read_last_pull(workspace->dir, parent, &workspace->arena, &line, err) < 0)
        return error_pass(err);
    FOR_EACH (sync, line) {
        if (!flag_or(sync->record.unmarked, false))
            continue;
        if (!snapshot.id &&
            client_get(workspace->client, &workspace->arena, snapshot_view_target(&snapshot), err,
                       "/v1/snapshots/%s", origin) < 0)
            return err->code == ENOENT ? 0 : error_pass(err);
        if (sync->record.at_ms <= snapshot.created_at_ms)
            LIST_ADD(&workspace->arena, into, *sync);
    }
    return 0;
}

static bool load_stamps_of(struct workspace *workspace, const char *sandbox_id)
{
    auto_free char *path = text_format("sandboxes/%s.stamps", sandbox_id);

    return stamps_load(workspace->dir, path, &workspace->folder.table, true);
}

/* A fork that has no stamps of its own yet takes those of the sandbox that its last sync was for.
 */
static void load_stamps(struct workspace *workspace)
{
    const struct sync *last = workspace->last_sync;

    if (!load_stamps_of(workspace, workspace->sandbox.id) && last && last->record.sandbox)
        (void)load_stamps_of(workspace, last->record.sandbox);
}

/* Reads the syncs up to the guest's mark. The guests of a migrated workspace have no mark, and its
 * first sync has the workspace's own id. */
static int read_marked_line(struct workspace *workspace, struct sync_list *ret, struct error *err)
{
    const char *mark = *workspace->mark ? workspace->mark : workspace->id.text;
    size_t length = strcspn(mark, "?");
    auto_free char *text = bytes_to_text(bytes_of(mark, length));
    struct uuid id;
    int result = uuid_parse(text, &id)
                     ? syncs_read_line(workspace->dir, id, &workspace->arena, ret, err)
                     : -ENOENT;

    if (result == -ENOENT && !*workspace->mark)
        return 0;
    if (result == -ENOENT)
        return error_say(err, EINVAL,
                         "this BERTH_HOME has no record of the sandbox's last push or pull; work "
                         "from where that was made, or use `berth cp`");
    if (result < 0 || !mark[length])
        return result;

    /* The last sync is a push that was cut short. If it is the first one too, it is made again. */
    ret->count--;
    workspace->cut_push = ret->count ? &ret->items[ret->count] : NULL;
    return 0;
}

int history_load(struct workspace *workspace, enum history_scope scope, struct error *err)
{
    auto_hash_map struct hash_map counted = {0};
    struct sync_list line = {0}, later = {0}, others = {0};
    struct arena *arena = &workspace->arena;

    if (read_marked_line(workspace, &line, err) < 0)
        return error_pass(err);
    if (line.count) {
        workspace->last_sync = &line.items[line.count - 1];
        workspace->sent_tips = line.items[0].record.tips;
    }
    load_stamps(workspace);
    if (!workspace->last_sync)
        return 0;
    if (replay_line(workspace, line, &counted, err) < 0 ||
        syncs_read_last_pull(workspace->dir, workspace->sandbox.id, arena, &later, err) < 0 ||
        (!later.count && read_parents_unmarked(workspace, &later, err) < 0) ||
        adopt(workspace, later, &counted, REPLAY_ADOPTED, err) < 0 ||
        (scope == HISTORY_WITH_SIBLINGS && syncs_read_all(workspace->dir, arena, &others, err) < 0))
        return error_pass(err);
    return adopt(workspace, others, &counted, REPLAY_REPLACED, err);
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

    if (workspace->cut_push &&
        sync_read_changes(workspace->dir, workspace->cut_push, &changes, err) < 0)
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
    if (sync_read_changes(workspace->dir, workspace->cut_push, &changes, err) < 0)
        return error_pass(err);
    for (struct bytes rest = buffer_bytes(&changes); listing_next(&rest, &entry) > 0;) {
        struct row *row = path_table_get(&workspace->folder.table, entry.path);
        const struct version *found = &row->guest.version;

        /* A VM that is lost leaves a file empty if it had not synced it. That must not count as the
         * sandbox's work. */
        if (version_is_file(found) && !found->size && entry.written.size)
            entry.new = *found;
        else if (!version_equal(found, &entry.written))
            continue;
        if (base_replay(&workspace->folder, &entry, REPLAY_PUSH, err) < 0)
            return error_pass(err);
        listing_append(&settled, &entry);
    }
    workspace->cut_push->record.changes = id;
    LIST_ADD(&workspace->arena, &workspace->unwritten, *workspace->cut_push);
    workspace->cut_push = NULL;
    return sync_write_changes(workspace->dir, id, buffer_bytes(&settled), err);
}

int history_check_branch(struct workspace *workspace, bool accepts, struct error *err)
{
    return repositories_check_branch(&workspace->repositories, workspace->branch, accepts, err);
}

/* Writes the record as a child of the last sync. */
static int append_sync(struct workspace *workspace, struct uuid id, struct sync_record record,
                       struct error *err)
{
    struct sync *sync = ARENA_NEW(&workspace->arena, struct sync);

    record.parent = workspace->last_sync ? workspace->last_sync->id : (struct uuid){0};
    *sync = (struct sync){id, record};
    if (sync_write(workspace->dir, sync, err) < 0)
        return error_pass(err);
    workspace->last_sync = sync;
    return 0;
}

int history_add(struct workspace *workspace, struct sync_record record, struct uuid *ret,
                struct error *err)
{
    const char *branch = NULL;

    if (repositories_find_branch(&workspace->repositories, &branch, err) < 0)
        return error_pass(err);
    *ret = uuid_new();
    FOR_EACH (earlier, workspace->unwritten) {
        if (earlier->is_being_replaced)
            earlier->record.replaced_by = *ret;
        if (append_sync(workspace, uuid_new(), earlier->record, err) < 0)
            return error_pass(err);
    }
    workspace->unwritten.count = 0;

    record.changes = *ret;
    record.sandbox = workspace->sandbox.id;
    record.escaped_branch = branch ? arena_url_escaped(&workspace->arena, branch) : NULL;
    record.at_ms = clock_wall_ms();
    return append_sync(workspace, *ret, record, err);
}
