#include "keeper/worker/process_pump.h"

#include "keeper/worker/process_messages.h"
#include "lib/base/log.h"
#include "lib/output/writer.h"
#include "protocol/link/fields.h"
#include "protocol/link/process_ops.h"
#include "protocol/reasons.h"

/* How far the log may run ahead of a follower. At a terminal, all of that has to scroll by before
 * Ctrl-C is seen to work. */
#define PIPE_LEAD (4 * MIB)
#define TERMINAL_LEAD (256 * KIB)
#define DISK_RETRY_MS 500

struct pump {
    struct process *process;
    struct processes *table;
    struct stream *stream;
    struct buffer message;
    struct log_writer log;
    uint64_t lead;
    bool disk_trouble;
};

/* The guest keeps what is not logged, so waiting for room on the disk loses nothing. */
static bool wait_for_disk(struct pump *pump, const struct error *why)
{
    if (!pump->disk_trouble)
        log_warning("process %s is held back: %s", pump->process->id.text, why->text);
    pump->disk_trouble = true;

    scoped_lock(&pump->table->lock);
    int64_t deadline = deadline_after(DISK_RETRY_MS);
    while (!pump->table->finishing &&
           condition_wait(&pump->process->changed, &pump->table->lock, deadline)) {
    }
    return !pump->table->finishing;
}

/* Returns the position from which followers still need the log. */
static uint64_t wait_for_followers(struct pump *pump)
{
    scoped_lock(&pump->table->lock);
    for (;;) {
        uint64_t needed = process_needed_from(pump->process);
        pump->process->held_back = !pump->table->finishing && needed < pump->log.end.position &&
                                   pump->log.end.position - needed >= pump->lead;
        if (!pump->process->held_back)
            return needed;
        condition_wait(&pump->process->changed, &pump->table->lock, FOREVER);
    }
}

static void publish(struct pump *pump)
{
    scoped_lock(&pump->table->lock);
    pump->process->log_end = pump->log.end.position;
    process_set_state(pump->process, PROCESS_RUNNING);
}

static int append(struct pump *pump, struct log_entry entry, struct error *err)
{
    while (log_append(&pump->log, entry, wait_for_followers(pump), err) < 0) {
        if (!wait_for_disk(pump, err))
            return error_pass(err);
    }
    publish(pump);
    processes_account(pump->table, (int64_t)(LOG_HEADER_SIZE + entry.payload.len), 0);
    return 0;
}

static int receive(struct pump *pump, struct error *err)
{
    int type = stream_receive(pump->stream, &pump->message, FOREVER, err);

    return type < 0 ? process_guest_error(err) : type;
}

static int open_stream(struct pump *pump, uint16_t operation, struct error *err)
{
    struct buffer *request = &pump->process->request;
    int result = link_open(pump->table->link, operation, buffer_bytes(request), &pump->stream, err);

    buffer_free(request);
    if (result < 0 || (result = receive(pump, err)) < 0)
        return result;
    return result == MESSAGE_FIELDS ? 0 : process_guest_fault(err);
}

/* Starts the process and creates its record. No caller is told that it runs before the record
 * exists. */
static int begin_new(struct pump *pump, struct error *err)
{
    struct process *process = pump->process;
    int64_t started_at_ms = clock_wall_ms();

    if (open_stream(pump, LINK_PROCESS_RUN, err) < 0)
        return error_pass(err);

    auto_arena struct arena arena = {0};
    struct process_info description =
        process_decode(process->id, buffer_bytes(&pump->message), &arena);
    description.argv = process->argv;
    description.started_at_ms = started_at_ms;
    while (record_create(pump->table->dir, &description, &process->record, err) < 0) {
        if (!wait_for_disk(pump, err))
            return error_pass(err);
    }
    return 0;
}

static int open_log(struct pump *pump, struct error *err)
{
    struct process *process = pump->process;

    while (log_writer_open(process->record.folder, pump->table->limits.process_bytes, &pump->log,
                           err) < 0) {
        if (!wait_for_disk(pump, err))
            return error_pass(err);
    }
    pump->lead = process->record.process.pty ? TERMINAL_LEAD : PIPE_LEAD;
    process->description = process->record.process;
    publish(pump);
    return 0;
}

static int ask_to_follow(struct pump *pump, struct error *err)
{
    fields_add_text(&pump->process->request, PROCESS_ID, pump->process->id.text);
    fields_add_integer(&pump->process->request, PROCESS_OUTPUT_OFFSET,
                       (int64_t)pump->log.end.guest_offset);
    return open_stream(pump, LINK_PROCESS_FOLLOW, err);
}

/* Logs a break if the guest's output does not go on where the log ends. The pump's message is the
 * guest's description, which has that offset. */
static int note_any_break(struct pump *pump, struct error *err)
{
    int64_t offset = process_decode_offset(buffer_bytes(&pump->message), PROCESS_OUTPUT_OFFSET);
    uint8_t payload[sizeof(offset)];

    if (offset < 0)
        return process_guest_fault(err);
    if ((uint64_t)offset == pump->log.end.guest_offset && !pump->process->branched)
        return 0;
    store_integer(payload, sizeof(payload), offset);
    return append(pump, (struct log_entry){LOG_RECONNECTED, {payload, sizeof(payload)}}, err);
}

static int log_output(struct pump *pump, struct error *err)
{
    auto_buffer struct buffer receipt = {0};
    struct bytes data = buffer_bytes(&pump->message);
    uint64_t flags;

    if (!bytes_take_integer(&data, 1, &flags) || !data.len || data.len > PROCESS_OUTPUT_CHUNK)
        return process_guest_fault(err);

    struct log_entry entry = {flags & PROCESS_OUTPUT_STDERR ? LOG_STDERR : LOG_STDOUT, data};
    if (append(pump, entry, err) < 0)
        return error_pass(err);
    if (flags & PROCESS_OUTPUT_ACKNOWLEDGE) {
        /* If the stream has ended, what arrived before that is still worth logging. */
        fields_add_integer(&receipt, PROCESS_OUTPUT_OFFSET, (int64_t)pump->log.end.guest_offset);
        (void)stream_send(pump->stream, MESSAGE_FIELDS, buffer_bytes(&receipt), FOREVER, err);
    }
    return 0;
}

static int log_until_exit(struct pump *pump, struct process_exit *ret_exit, struct error *err)
{
    int type;

    while ((type = receive(pump, err)) == MESSAGE_DATA) {
        if (log_output(pump, err) < 0)
            return error_pass(err);
    }
    if (type < 0)
        return type;
    if (type != MESSAGE_FIELDS || !process_decode_exit(buffer_bytes(&pump->message), ret_exit))
        return process_guest_fault(err);
    return 0;
}

static int log_exit(struct pump *pump, struct process_exit exit, struct error *err)
{
    struct process *process = pump->process;
    int64_t stdin_offset =
        process_decode_offset(buffer_bytes(&pump->message), PROCESS_STDIN_OFFSET);

    while (record_end(pump->table->dir, &process->record, exit, pump->log.end.position,
                      stdin_offset < 0 ? 0 : stdin_offset, err) < 0) {
        if (!wait_for_disk(pump, err))
            return error_pass(err);
    }
    /* The guest releases the command before readers learn of the exit, so that a snapshot taken
     * right after it does not contain the command. */
    if (pump->stream)
        (void)stream_send(pump->stream, MESSAGE_END, bytes_of("", 0), 0, err);

    scoped_lock(&pump->table->lock);
    process->description.exit = process->record.process.exit;
    process_set_state(process, PROCESS_OVER);
    return 0;
}

static int pump_all(struct pump *pump, struct error *err)
{
    struct process_exit exit = {0};
    bool adopted = pump->process->record.folder >= 0;

    if ((!adopted && begin_new(pump, err) < 0) || open_log(pump, err) < 0)
        return error_pass(err);
    if ((adopted && ask_to_follow(pump, err) < 0) || note_any_break(pump, err) < 0 ||
        log_until_exit(pump, &exit, err) < 0) {
        if (err->code != EPROTO && !error_is(err, REASON_PROCESS_NOT_FOUND))
            return error_pass(err);
        log_warning("process %s: %s", pump->process->id.text, err->text);
        exit = record_unknown_exit();
    }
    return log_exit(pump, exit, err);
}

static void give_up(struct process *process, const struct error *why)
{
    process->failure = *why;
    process_set_state(process,
                      process->state == PROCESS_STARTING ? PROCESS_REFUSED : PROCESS_CUT_OFF);
}

static void *run_pump(void *argument)
{
    struct process *process = argument;
    struct processes *table = process->table;
    struct pump pump = {process, table, .log.segment = -1};
    struct error err;
    int result = pump_all(&pump, &err);

    stream_close(pump.stream);
    buffer_free(&pump.message);
    log_writer_close(&pump.log);
    if (result < 0) {
        scoped_lock(&table->lock);
        give_up(process, &err);
    }
    process_release(&process);
    processes_account(table, 0, result == 0);

    scoped_lock(&table->lock);
    table->pumps--;
    pthread_cond_broadcast(&table->user_left);
    return NULL;
}

void pump_start(struct process *process)
{
    struct error err;
    int result = thread_start(run_pump, process, NULL);

    if (result < 0) {
        error_refuse(&err, EAGAIN, REASON_TOO_MANY,
                     "the host has no thread to spare for a command");
        give_up(process, &err);
        return;
    }
    process->users++;
    process->table->pumps++;
}
