#include "cli/workspace/syncs.h"

#include "cli/client/client.h"
#include "cli/workspace/listing.h"

static int append_sync(int dir, struct uuid id, struct arena *arena, struct sync_list *into,
                       struct error *err)
{
    auto_free char *path = text_format(SYNCS_FOLDER "/%s.json", id.text);
    struct sync sync = {id};

    if (document_read(dir, path, arena, sync_record_target(&sync.record), err) < 0)
        return error_pass(err);
    LIST_ADD(arena, into, sync);
    return 0;
}

int syncs_read_line(int dir, struct uuid id, struct arena *arena, struct sync_list *ret,
                    struct error *err)
{
    struct sync_list newest_first = {0};

    for (; *id.text; id = newest_first.items[newest_first.count - 1].record.parent) {
        if (append_sync(dir, id, arena, &newest_first, err) < 0)
            return error_pass(err);
    }
    *ret = (struct sync_list){0};
    for (size_t i = newest_first.count; i--;)
        LIST_ADD(arena, ret, newest_first.items[i]);
    return 0;
}

int syncs_read_last_pull(int dir, const char *sandbox_id, struct arena *arena,
                         struct sync_list *ret, struct error *err)
{
    auto_free char *escaped = url_escaped(sandbox_id);
    auto_free char *path = text_format("sandboxes/%s.json", escaped);
    struct sandbox_syncs syncs = {0};

    if (document_read(dir, path, arena, sandbox_syncs_target(&syncs), err) < 0 &&
        err->code != ENOENT)
        return error_pass(err);
    return syncs_read_line(dir, syncs.last_pull, arena, ret, err);
}

static int is_sync_file(const struct dirent *entry)
{
    return strlen(entry->d_name) > UUID_LENGTH && text_equal(entry->d_name + UUID_LENGTH, ".json");
}

/* An id begins with its time, so the order of the names is that of age. */
int syncs_read_all(int dir, struct arena *arena, struct sync_list *into, struct error *err)
{
    struct dirent **names = NULL;
    int count = scandirat(dir, SYNCS_FOLDER, &names, is_sync_file, alphasort);
    int result = count < 0 ? error_set(err, errno, "list the earlier pulls") : 0;

    for (int i = 0; i < count; i++) {
        struct uuid id;

        names[i]->d_name[UUID_LENGTH] = '\0';
        if (result == 0)
            result = uuid_parse(names[i]->d_name, &id)
                         ? append_sync(dir, id, arena, into, err)
                         : error_say(err, ENOENT, "a sync's id is malformed");
        free(names[i]);
    }
    free((void *)names);
    return result;
}

int sync_read_changes(int dir, const struct sync *sync, struct buffer *ret, struct error *err)
{
    auto_free char *path = text_format(SYNCS_FOLDER "/%s.changes", sync->record.changes.text);
    int result = listing_read(dir, path, ret, err);

    return result == -ENOENT && sync->record.kind == SYNC_PULL ? 0 : result;
}

bool sync_has_changes(int dir, struct uuid id)
{
    auto_free char *path = text_format(SYNCS_FOLDER "/%s.changes", id.text);

    return file_exists(dir, path);
}

int sync_write(int dir, const struct sync *sync, struct error *err)
{
    auto_free char *name = text_format("%s.json", sync->id.text);
    auto_fd int syncs = folder_make(dir, SYNCS_FOLDER, 0700, err);

    if (syncs < 0)
        return syncs;
    return document_write(syncs, name, sync_record_message(&sync->record), SURVIVES_POWER_CUT, err);
}

int sync_write_changes(int dir, struct uuid id, struct bytes changes, struct error *err)
{
    auto_free char *name = text_format("%s.changes", id.text);
    auto_fd int syncs = folder_make(dir, SYNCS_FOLDER, 0700, err);

    return syncs < 0 ? syncs : file_replace(syncs, name, changes, 0600, SURVIVES_POWER_CUT, err);
}

int sync_set_last_pull(int dir, const char *sandbox_id, struct uuid id, struct error *err)
{
    auto_free char *name = text_format("%s.json", sandbox_id);
    auto_fd int sandboxes = folder_make(dir, "sandboxes", 0700, err);
    struct sandbox_syncs syncs = {id};

    if (sandboxes < 0)
        return sandboxes;
    return document_write(sandboxes, name, sandbox_syncs_message(&syncs), SURVIVES_POWER_CUT, err);
}

int sync_revoke(int records, struct uuid workspace, struct uuid id, struct error *err)
{
    auto_free char *syncs = text_format("%s/" SYNCS_FOLDER, workspace.text);
    auto_free char *path = text_format("%s/%s.changes", syncs, id.text);

    if (unlinkat(records, path, 0) < 0)
        return errno == ENOENT ? 0 : error_set(err, errno, "remove %s", path);
    return file_sync(records, syncs, err);
}
