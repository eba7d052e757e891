#include "lib/output/record.h"

#include <stdio.h>

#include "lib/base/untrusted.h"
#include "lib/output/reader.h"
#include "protocol/guest_calls/process_record.h"

#define START_FILE "start.json"
#define EXIT_FILE "exit.json"
/* The arguments of a command take up to 256 KiB, and JSON can need six bytes for each byte. */
#define DOCUMENT_SIZE_LIMIT (4 * MIB)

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
    arena_free(&record->arena);
}

int record_parse_id(const char *text, struct uuid *ret, struct error *err)
{
    return uuid_parse(text, ret) ? 0 : not_found(text, err);
}

/* Looks in the order in which a folder moves, so that a move meanwhile cannot hide it. */
static int open_folder(int dir, struct uuid id, struct error *err)
{
    int folder = untrusted_open_folder(dir, path_in(RECORDS_RUNNING, id).text, err);

    if (folder == -ENOENT || folder == -EBADMSG)
        folder = untrusted_open_folder(dir, path_in(RECORDS_ENDED, id).text, err);
    return folder == -ENOENT || folder == -EBADMSG ? not_found(id.text, err) : folder;
}

/* Opens RECORDS_RUNNING or RECORDS_ENDED, and makes it if it is missing. */
static int make_place(int dir, const char *place, struct error *err)
{
    auto_fd int records = untrusted_open_folder(dir, RECORDS_FOLDER, err);
    const char *name = place + strlen(RECORDS_FOLDER "/");

    if (records < 0)
        return error_pass(err);
    if (mkdirat(records, name, 0700) < 0 && errno != EEXIST)
        return error_set(err, errno, "create folder %s", place);
    return untrusted_open_folder(records, name, err);
}

static int move_folder(int dir, struct uuid id, const char *from, const char *to, struct error *err)
{
    auto_fd int source = make_place(dir, from, err);
    auto_fd int target = source < 0 ? -1 : make_place(dir, to, err);

    if (target < 0)
        return error_pass(err);
    if (renameat(source, id.text, target, id.text) < 0 && errno != ENOENT)
        return error_set(err, errno, "move the record of process %s", id.text);
    return 0;
}

static int read_document(struct record *record, const char *name, struct message ret,
                         struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (untrusted_read_file(record->folder, name, DOCUMENT_SIZE_LIMIT, &text, err) < 0)
        return error_pass(err);
    return document_decode(buffer_bytes(&text), name, &record->arena, ret, err);
}

static void set_exit(struct record *record, struct stored_exit stored)
{
    struct process_exit *exit = ARENA_NEW(&record->arena, struct process_exit);

    *exit = stored.exit;
    record->process.exit = exit;
    record->log_end = stored.log_end;
    record->stdin_offset = stored.stdin_offset;
}

/* Records are not synced as they are written, so a power cut can leave one empty. Its log is still
 * worth reading, and what is unknown of it stays blank. */
static int load_start(struct record *record, struct error *err)
{
    struct stored_start stored = {{.cwd = "", .user = ""}};
    int result = read_document(record, START_FILE, stored_start_target(&stored), err);

    if (result == -ENOENT)
        return not_found(record->id.text, err);
    if (result < 0 && result != -EBADMSG)
        return result;
    record->process = stored.process;
    record->process.id = record->id;
    record->process.exit = NULL;
    return 0;
}

static int load_exit(struct record *record, struct error *err)
{
    struct stored_exit stored = {0};
    struct log_point end;
    int result = read_document(record, EXIT_FILE, stored_exit_target(&stored), err);

    if (result < 0 && result != -EBADMSG)
        return result == -ENOENT ? 0 : result;
    if (result == -EBADMSG) {
        if (log_find_end(record->folder, &end, err) < 0)
            return error_pass(err);
        stored = (struct stored_exit){record_unknown_exit(), (int64_t)end.position};
    }
    set_exit(record, stored);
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

int record_create(int dir, const struct process_info *process, struct record *ret,
                  struct error *err)
{
    struct stored_start stored = {*process};
    auto_fd int folder = folder_make(dir, path_in(RECORDS_RUNNING, process->id).text, 0700, err);

    if (folder < 0 ||
        document_write(folder, START_FILE, stored_start_message(&stored), SURVIVES_CRASH, err) < 0)
        return error_pass(err);
    *ret = (struct record){process->id, take_fd(&folder)};
    ret->process = process_info_clone(process, &ret->arena);
    return 0;
}

int record_end(int dir, struct record *record, struct process_exit exit, uint64_t log_end,
               int64_t stdin_offset, struct error *err)
{
    struct stored_exit stored = {exit, (int64_t)log_end, stdin_offset};

    if (document_write(record->folder, EXIT_FILE, stored_exit_message(&stored), SURVIVES_CRASH,
                       err) < 0 ||
        move_folder(dir, record->id, RECORDS_RUNNING, RECORDS_ENDED, err) < 0)
        return error_pass(err);
    set_exit(record, stored);
    return 0;
}

struct process_exit record_unknown_exit(void)
{
    return (struct process_exit){1, EXIT_KIND_UNKNOWN, .ended_at_ms = clock_wall_ms()};
}

int record_abandon(int dir, struct uuid id, struct error *err)
{
    auto_record struct record record = RECORD_EMPTY;
    struct log_point end;
    int result = record_open(dir, id, &record, err);

    if (result == -ENOENT) {
        auto_fd int running = make_place(dir, RECORDS_RUNNING, err);
        return running < 0 ? running : tree_remove(running, id.text, err);
    }
    if (result < 0)
        return result;
    if (record.process.exit)
        return move_folder(dir, id, RECORDS_RUNNING, RECORDS_ENDED, err);
    if (log_find_end(record.folder, &end, err) < 0)
        return error_pass(err);
    return record_end(dir, &record, record_unknown_exit(), end.position, 0, err);
}

int record_revive(int dir, struct record *record, struct error *err)
{
    if (move_folder(dir, record->id, RECORDS_ENDED, RECORDS_RUNNING, err) < 0 ||
        tree_remove(record->folder, EXIT_FILE, err) < 0)
        return error_pass(err);
    record->process.exit = NULL;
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
    auto_fd int folder = untrusted_open_folder(dir, place, err);
    struct uuid id;

    if (folder < 0)
        return folder == -ENOENT || folder == -EBADMSG ? 0 : folder;

    auto_dir DIR *listing = folder_list(folder, ".");
    if (!listing)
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
