#include "keeper/worker/process_table.h"

#include <poll.h>

#include "keeper/worker/process_messages.h"
#include "lib/base/log.h"
#include "protocol/reasons.h"

struct process *process_find(struct processes *table, struct uuid id)
{
    for (struct process *process = table->first; process; process = process->next) {
        if (process->state != PROCESS_REFUSED && text_equal(process->id.text, id.text))
            return process;
    }
    return NULL;
}

struct process *process_add(struct processes *table, struct uuid id)
{
    struct process *process = alloc_zeroed(sizeof(*process));

    *process = (struct process){.table = table,
                                .id = id,
                                .record = RECORD_EMPTY,
                                .next = table->first,
                                .users = 1,
                                .writer_fd = -1};
    condition_init(&process->changed);
    table->first = process;
    if (table->unsynced.count <= UNSYNCED_LIMIT)
        record_ids_add(&table->unsynced, id);
    return process;
}

void process_set_state(struct process *process, enum process_state state)
{
    process->state = state;
    process->table->last_activity_ms = clock_wall_ms();
    pthread_cond_broadcast(&process->changed);
}

uint64_t process_needed_from(const struct process *process)
{
    uint64_t position = UINT64_MAX;

    for (struct follower *follower = process->followers; follower; follower = follower->next) {
        if (follower->position < position)
            position = follower->position;
    }
    return position;
}

void process_release(struct process **held)
{
    struct process *process = take_pointer(*held);
    if (!process)
        return;

    scoped_lock(&process->table->lock);
    if (--process->users)
        return;

    struct process **link = &process->table->first;
    while (*link != process)
        link = &(*link)->next;
    *link = process->next;
    pthread_cond_destroy(&process->changed);
    buffer_free(&process->request);
    record_free(&process->record);
    arena_free(&process->arena);
    free(process);
}

void processes_note_activity(struct processes *table)
{
    scoped_lock(&table->lock);
    table->last_activity_ms = clock_wall_ms();
}

static uint64_t needed_from(void *context, struct uuid id)
{
    struct processes *table = context;
    scoped_lock(&table->lock);
    struct process *process = process_find(table, id);

    return process ? process_needed_from(process) : UINT64_MAX;
}

static bool claim_sweep(struct processes *table, int64_t bytes, int64_t records)
{
    scoped_lock(&table->lock);
    table->room.bytes -= bytes;
    table->room.records -= records;
    if (table->sweeping || table->finishing || (table->room.bytes >= 0 && table->room.records >= 0))
        return false;
    table->sweeping = true;
    table->room = (struct sweep_room){0};
    return true;
}

void processes_account(struct processes *table, int64_t bytes, int64_t records)
{
    struct sweep_limits limits = {table->limits.sandbox_bytes, RECORD_LIMIT, needed_from, table};
    struct sweep_room room = {.bytes = MIB};
    struct error err;

    if (!claim_sweep(table, bytes, records))
        return;
    if (output_sweep(table->dir, limits, &room, &err) < 0)
        log_warning("drop old output: %s", err.text);

    scoped_lock(&table->lock);
    table->sweeping = false;
    table->room.bytes += room.bytes;
    table->room.records += room.records;
}

bool caller_has_left(int fd)
{
    return io_wait(fd, POLLRDHUP, deadline_after(0)) > 0;
}

int caller_left_error(struct error *err)
{
    return error_refuse(err, ECONNRESET, REASON_DISCONNECTED, "the caller has left");
}

int await_guest(struct stream *stream, int caller_fd, struct buffer *payload, struct error *err)
{
    for (;;) {
        int64_t deadline = deadline_after(CALLER_CHECK_MS);
        int type = stream_receive(stream, payload, CALLER_CHECK_MS + 1, err);
        if (type >= 0)
            return type;
        /* A guest can give ETIMEDOUT as its error, which then comes at once, for ever. */
        if (type != -ETIMEDOUT || deadline_left(deadline))
            return process_guest_error(err);
        if (caller_has_left(caller_fd))
            return caller_left_error(err);
    }
}
