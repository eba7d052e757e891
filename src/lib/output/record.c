#include "lib/output/record.h"

#include <stdio.h>

#include "lib/output/reader.h"
#include "protocol/reasons.h"

#define RECORD_FORMAT 1
#define START_FILE "start.json"
#define EXIT_FILE "exit.json"

struct record_path {
    char text[sizeof(RECORDS_RUNNING) + sizeof(struct uuid)];
};

static struct record_path path_in(const char *place, struct uuid id)
{
    struct record_path path;

    (void)snprintf(path.text, sizeof(path.text), "%s/%s", place, id.text);
    return path;
}

static int not_found(const char *id, struct error *err)
{
    return error_refuse(err, ENOENT, REASON_PROCESS_NOT_FOUND, "the sandbox has no process %.64s",
                        id);
}

void record_free(struct record *record)
{
    close_fd(&record->folder);
    json_decref(take_pointer(record->process));
}

int record_id_of(const json_t *request, struct uuid *ret, struct error *err)
{
    const char *text = json_get_text(request, "process", "");

    return uuid_parse(text, ret) ? 0 : not_found(text, err);
}

/* In the order in which a folder moves while the sandbox is in use, so a move cannot hide it. */
static int open_folder(int dir, struct uuid id, struct error *err)
{
    int folder = folder_open(dir, path_in(RECORDS_RUNNING, id).text, err);

    if (folder == -ENOENT)
        folder = folder_open(dir, path_in(RECORDS_ENDED, id).text, err);
    return folder == -ENOENT ? not_found(id.text, err) : folder;
}

static int move_folder(int dir, struct uuid id, const char *from, const char *to, struct error *err)
{
    if (mkdirat(dir, to, 0700) < 0 && errno != EEXIST)
        return error_set(err, errno, "create folder %s", to);
    if (renameat(dir, path_in(from, id).text, dir, path_in(to, id).text) < 0 && errno != ENOENT)
        return error_set(err, errno, "move the record of process %s", id.text);
    return 0;
}

/* Records are not synced as they are written, so a power cut can leave one empty. Its log is still
 * worth reading, and what is unknown of it stays blank. */
static int load_start(struct record *record, struct error *err)
{
    auto_json json_t *stored = NULL;
    int result = json_read_file(record->folder, START_FILE, RECORD_FORMAT, &stored, err);

    if (result == -ENOENT)
        return not_found(record->id.text, err);
    if (result < 0 && result != -EBADMSG)
        return result;

    json_t *process = json_object_get(stored, "process");
    record->process =
        json_is_object(process)
            ? json_incref(process)
            : json_pack("{s:s, s:i, s:[], s:s, s:s, s:b, s:i}", "process", record->id.text, "pid",
                        0, "argv", "cwd", "", "user", "", "pty", false, "started_at_ms", 0);
    return 0;
}

static int load_exit(struct record *record, struct error *err)
{
    auto_json json_t *stored = NULL;
    struct log_point end;
    int result = json_read_file(record->folder, EXIT_FILE, RECORD_FORMAT, &stored, err);

    if (result < 0 && result != -EBADMSG)
        return result == -ENOENT ? 0 : result;

    json_t *exit = json_object_get(stored, "exit");
    if (json_is_object(exit)) {
        record->log_end = json_get_integer(stored, "log_end", LOG_FIRST_POSITION);
        record->stdin_offset = json_get_integer(stored, "stdin_offset", 0);
        json_object_set(record->process, "exit", exit);
        return 0;
    }
    if (log_find_end(record->folder, &end, err) < 0)
        return error_pass(err);
    record->log_end = end.position;
    json_object_set_new(record->process, "exit", record_unknown_exit());
    return 0;
}

int record_open(int dir, struct uuid id, struct record *ret, struct error *err)
{
    auto_record struct record record = {.id = id, .folder = open_folder(dir, id, err)};

    if (record.folder < 0 || load_start(&record, err) < 0 || load_exit(&record, err) < 0)
        return error_pass(err);
    *ret = record;
    record = RECORD_EMPTY;
    return 0;
}

int record_create(int dir, struct uuid id, json_t *process, struct record *ret, struct error *err)
{
    auto_json json_t *stored = json_pack("{s:i, s:O}", "format", RECORD_FORMAT, "process", process);
    auto_fd int folder = folder_make(dir, path_in(RECORDS_RUNNING, id).text, 0700, err);

    if (folder < 0 || json_write_file(folder, START_FILE, stored, SURVIVES_CRASH, err) < 0)
        return error_pass(err);
    *ret = (struct record){id, take_fd(&folder), json_incref(process)};
    return 0;
}

int record_end(int dir, struct record *record, json_t *exit, uint64_t log_end, int64_t stdin_offset,
               struct error *err)
{
    auto_json json_t *stored =
        json_pack("{s:i, s:O, s:I, s:I}", "format", RECORD_FORMAT, "exit", exit, "log_end",
                  (json_int_t)log_end, "stdin_offset", (json_int_t)stdin_offset);

    if (json_write_file(record->folder, EXIT_FILE, stored, SURVIVES_CRASH, err) < 0 ||
        move_folder(dir, record->id, RECORDS_RUNNING, RECORDS_ENDED, err) < 0)
        return error_pass(err);
    json_object_set(record->process, "exit", exit);
    record->log_end = log_end;
    record->stdin_offset = stdin_offset;
    return 0;
}

json_t *record_unknown_exit(void)
{
    return json_pack("{s:i, s:s, s:b, s:I}", "code", 1, "status", "unknown", "out_of_memory", false,
                     "ended_at_ms", (json_int_t)clock_wall_ms());
}

int record_abandon(int dir, struct uuid id, struct error *err)
{
    auto_record struct record record = RECORD_EMPTY;
    auto_json json_t *exit = record_unknown_exit();
    struct log_point end;
    int result = record_open(dir, id, &record, err);

    if (result == -ENOENT)
        return tree_remove(dir, path_in(RECORDS_RUNNING, id).text, err);
    if (result < 0)
        return result;
    if (record_exit(&record))
        return move_folder(dir, id, RECORDS_RUNNING, RECORDS_ENDED, err);
    if (log_find_end(record.folder, &end, err) < 0)
        return error_pass(err);
    return record_end(dir, &record, exit, end.position, 0, err);
}

int record_revive(int dir, struct record *record, struct error *err)
{
    if (move_folder(dir, record->id, RECORDS_ENDED, RECORDS_RUNNING, err) < 0 ||
        tree_remove(record->folder, EXIT_FILE, err) < 0)
        return error_pass(err);
    json_object_del(record->process, "exit");
    return 0;
}

int record_sync(int dir, struct uuid id, struct error *err)
{
    auto_fd int folder = open_folder(dir, id, err);
    if (folder < 0)
        return folder == -ENOENT ? 0 : error_pass(err);

    auto_dir DIR *listing = folder_list(folder, ".");
    for (const char *name; (name = folder_next(listing));) {
        if (file_sync(folder, name, err) < 0 && err->code != ENOENT)
            return error_pass(err);
    }
    if (file_sync(folder, ".", err) < 0 || file_sync(folder, "..", err) < 0)
        return error_pass(err);
    return file_sync(folder, "../..", err);
}

void record_ids_add(struct record_ids *ids, struct uuid id)
{
    ids->ids = alloc_resize(ids->ids, ids->count + 1, sizeof(id));
    ids->ids[ids->count++] = id;
}

static int compare_ids(const void *left, const void *right)
{
    return memcmp(left, right, UUID_LENGTH);
}

int record_ids_list(int dir, const char *place, struct record_ids *into, struct error *err)
{
    auto_dir DIR *listing = folder_list(dir, place);
    struct uuid id;

    if (!listing && errno != ENOENT)
        return error_set(err, errno, "list %s", place);
    for (const char *name; (name = folder_next(listing));) {
        if (uuid_parse(name, &id))
            record_ids_add(into, id);
    }
    if (into->count)
        qsort(into->ids, into->count, sizeof(id), compare_ids);
    return 0;
}

void record_ids_free(struct record_ids *ids)
{
    free(ids->ids);
    *ids = (struct record_ids){0};
}
