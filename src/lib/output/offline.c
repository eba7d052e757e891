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

static int add_to_page(int dir, struct uuid id, bool all, json_t *page, size_t *size,
                       struct error *err)
{
    auto_record struct record record = RECORD_EMPTY;

    if (record_open(dir, id, &record, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    if (all || !record_exit(&record)) {
        *size += json_dumpb(record.process, NULL, 0, JSON_COMPACT);
        json_array_append(page, record.process);
    }
    return 0;
}

int output_serve_list(int dir, struct call *call, struct error *err)
{
    auto_record_ids struct record_ids ids = {0};
    auto_json json_t *page = json_array();
    bool all = json_get_flag(call->request, "all", false);
    const char *after = json_get_text(call->request, "after", "");
    int64_t limit = json_get_integer(call->request, "limit", PAGE_LIMIT);
    size_t size = 0, next = 0;

    if (limit < 1 || limit > PAGE_LIMIT)
        limit = PAGE_LIMIT;
    if (record_ids_list(dir, RECORDS_RUNNING, &ids, err) < 0 ||
        (all && record_ids_list(dir, RECORDS_ENDED, &ids, err) < 0))
        return error_pass(err);
    for (; next < ids.count; next++) {
        /* This also skips the second sight of one that ended between the two listings. */
        if (strcmp(ids.ids[next].text, after) <= 0)
            continue;
        if (json_array_size(page) == (size_t)limit || size > PAGE_BYTES)
            break;
        if (add_to_page(dir, ids.ids[next], all, page, &size, err) < 0)
            return error_pass(err);
        after = ids.ids[next].text;
    }
    call->result = json_pack("{s:O, s:b}", "processes", page, "more", next < ids.count);
    return 0;
}

static int open_requested(int dir, struct call *call, struct record *ret, struct error *err)
{
    struct uuid id;

    if (record_id_of(call->request, &id, err) < 0 || record_open(dir, id, ret, err) < 0)
        return error_pass(err);
    call->result = json_incref(ret->process);
    return 0;
}

int output_serve_get(int dir, struct call *call, struct error *err)
{
    auto_record struct record record = RECORD_EMPTY;

    return open_requested(dir, call, &record, err);
}

int output_serve_read(int dir, struct call *call, struct error *err)
{
    auto_record struct record record = RECORD_EMPTY;
    int result = open_requested(dir, call, &record, err);

    if (result == -ENOENT && json_is_object(json_object_get(call->request, "start")))
        return output_not_running(err);
    if (result < 0)
        return result;

    auto_replay struct replay replay = replay_new(call->fd, record.folder);
    json_t *exit = record_exit(&record);
    struct log_point end = {record.log_end};
    if ((!exit && log_find_end(record.folder, &end, err) < 0) || call_reply(call, err) < 0 ||
        replay_begin(&replay, call->request, end.position, err) < 0)
        return error_pass(err);
    while ((result = replay_step(&replay, end.position, err)) > 0) {
    }
    if (result < 0)
        return result;
    if (!exit && json_get_flag(call->request, "follow", false))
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
