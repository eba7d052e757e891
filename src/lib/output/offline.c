#include "lib/output/offline.h"

#include "lib/output/record.h"
#include "lib/output/replay.h"
#include "protocol/reasons.h"

#define PAGE_LIMIT 1000
/* A page ends early past this size, since one command line can take 256 KiB. */
#define PAGE_BYTES (4 * MIB)

int output_not_running(struct error *err)
{
    return error_refuse(err, EBUSY, REASON_SANDBOX_NOT_RUNNING,
                        "the sandbox is not running; wake or start it first");
}

static int add_to_page(int dir, struct uuid id, bool all, struct arena *arena,
                       struct process_page *page, size_t *size, struct error *err)
{
    auto_record struct record record = RECORD_EMPTY;

    if (record_open(dir, id, &record, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    if (all || !record.process.exit) {
        *size += message_size(process_info_message(&record.process));
        LIST_ADD(arena, &page->processes, record.process);
        arena_take(arena, &record.arena);
    }
    return 0;
}

int output_serve_list(int dir, struct call *call, struct error *err)
{
    auto_record_ids struct record_ids ids = {0};
    struct process_list_request request = {0};
    struct process_page page = {0};
    size_t size = 0, next = 0;

    if (call_decode(call, process_list_request_target(&request), err) < 0 ||
        record_ids_list(dir, RECORDS_RUNNING, &ids, err) < 0 ||
        (request.all && record_ids_list(dir, RECORDS_ENDED, &ids, err) < 0))
        return error_pass(err);

    size_t limit = request.limit < 1 ? PAGE_LIMIT : min_size(request.limit, PAGE_LIMIT);
    for (const char *after = request.after ? request.after : ""; next < ids.count; next++) {
        /* This also skips the second entry of a process that ended between the two listings. */
        if (strcmp(ids.ids[next].text, after) <= 0)
            continue;
        if (page.processes.count == limit || size > PAGE_BYTES)
            break;
        if (add_to_page(dir, ids.ids[next], request.all, &call->arena, &page, &size, err) < 0)
            return error_pass(err);
        after = ids.ids[next].text;
    }
    page.more = next < ids.count;
    call_set_result(call, process_page_message(&page));
    return 0;
}

/* Opens the record, and makes its process the call's result. */
static int open_requested(int dir, struct call *call, const char *process, struct record *ret,
                          struct error *err)
{
    struct uuid id;

    if (record_parse_id(process, &id, err) < 0 || record_open(dir, id, ret, err) < 0)
        return error_pass(err);
    call_set_result(call, process_info_message(&ret->process));
    return 0;
}

int output_serve_get(int dir, struct call *call, struct error *err)
{
    auto_record struct record record = RECORD_EMPTY;
    struct process_ref request = {0};

    if (call_decode(call, process_ref_target(&request), err) < 0)
        return error_pass(err);
    return open_requested(dir, call, request.process, &record, err);
}

int output_serve_read(int dir, struct call *call, struct error *err)
{
    auto_record struct record record = RECORD_EMPTY;
    struct process_read_request request = {0};

    if (call_decode(call, process_read_request_target(&request), err) < 0)
        return error_pass(err);

    int result = open_requested(dir, call, request.process, &record, err);
    if (result == -ENOENT && request.start)
        return output_not_running(err);
    if (result < 0)
        return result;

    auto_replay struct replay replay = replay_new(call->fd, record.folder);
    const struct process_exit *exit = record.process.exit;
    struct log_point end = {record.log_end};
    if ((!exit && log_find_end(record.folder, &end, err) < 0) || call_reply(call, err) < 0 ||
        replay_begin(&replay, request.after, end.position, err) < 0)
        return error_pass(err);
    while ((result = replay_step(&replay, end.position, err)) > 0) {
    }
    if (result < 0)
        return result;
    if (!exit && request.follow)
        return output_not_running(err);
    return replay_finish(&replay, exit, err);
}

int output_end_all(int dir, struct error *err)
{
    auto_record_ids struct record_ids ids = {0};
    int result = record_ids_list(dir, RECORDS_RUNNING, &ids, err);

    for (size_t i = 0; i < ids.count && result == 0; i++)
        result = record_abandon(dir, ids.ids[i], err);
    return result;
}

static int serve_list(void *dir, struct call *call, struct error *err)
{
    return output_serve_list(*(int *)dir, call, err);
}

static int serve_get(void *dir, struct call *call, struct error *err)
{
    return output_serve_get(*(int *)dir, call, err);
}

static int serve_read(void *dir, struct call *call, struct error *err)
{
    return output_serve_read(*(int *)dir, call, err);
}

const struct call_handler offline_process_calls[] = {
    {CALL_PROCESS_LIST, serve_list},
    {CALL_PROCESS_GET, serve_get},
    {CALL_PROCESS_READ, serve_read},
    {0},
};
