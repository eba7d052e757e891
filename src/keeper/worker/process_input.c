/* The keeper holds no input: a byte counts as accepted once the guest has given it to the process.
 * So a killed keeper loses none, and a fork has none to replay. */
#include "keeper/worker/process_input.h"

#include "keeper/worker/process_messages.h"
#include "keeper/worker/process_table.h"
#include "lib/output/offline.h"
#include "protocol/link/fields.h"
#include "protocol/link/process_ops.h"
#include "protocol/reasons.h"

#define OFFSET_SIZE 8
#define OFFSET_LIMIT ((uint64_t)1 << 53)
#define TAKEOVER_MS (8 * CALLER_CHECK_MS)

struct input {
    int fd;
    struct stream *stream; /* NULL for a process that has ended */
    struct stdin_receipt accepted;
};

/* Makes the caller the process's only writer. An earlier writer that has hung up may still be
 * waiting for the guest, so this waits a little for it to notice. */
static int claim_input(struct processes *table, struct uuid id, int fd, struct process **ret,
                       struct error *err)
{
    scoped_lock(&table->lock);
    struct process *process = process_find(table, id);
    int64_t deadline = deadline_after(TAKEOVER_MS);

    if (!process)
        return 0;
    process->users++;
    *ret = process;
    while (process->state == PROCESS_STARTING) {
        condition_wait(&process->changed, &table->lock, deadline_after(CALLER_CHECK_MS));
        if (caller_has_left(fd))
            return caller_left_error(err);
    }
    while (process->writer_fd >= 0) {
        if (!caller_has_left(process->writer_fd) || !deadline_left(deadline))
            return error_refuse(err, EBUSY, REASON_ALREADY_ATTACHED,
                                "process %s has a writer; detach that one first", id.text);
        condition_wait(&process->changed, &table->lock, deadline);
    }
    process->writer_fd = fd;
    return 0;
}

static void yield_input(struct process *process)
{
    scoped_lock(&process->table->lock);
    process->writer_fd = -1;
    pthread_cond_broadcast(&process->changed);
}

static int await_receipt(struct input *input, struct error *err)
{
    auto_buffer struct buffer receipt = {0};
    int type = await_guest(input->stream, input->fd, &receipt, err);

    if (type < 0)
        return type;
    input->accepted.stdin_offset =
        process_decode_offset(buffer_bytes(&receipt), PROCESS_STDIN_OFFSET);
    input->accepted.closed = fields_integer(buffer_bytes(&receipt), PROCESS_STDIN_CLOSED, 0);
    return type == MESSAGE_FIELDS && input->accepted.stdin_offset >= 0 ? 0
                                                                       : process_guest_fault(err);
}

static int open_input(struct processes *table, struct uuid id, bool live, struct input *input,
                      struct error *err)
{
    auto_record struct record record = RECORD_EMPTY;
    auto_buffer struct buffer request = {0};

    if (live) {
        fields_add_text(&request, PROCESS_ID, id.text);
        if (link_open(table->link, LINK_PROCESS_WRITE, buffer_bytes(&request), &input->stream,
                      err) < 0)
            return error_pass(err);
        int result = await_receipt(input, err);
        if (result == 0 || !error_is(err, REASON_PROCESS_NOT_FOUND))
            return result;
        stream_close(take_pointer(input->stream));
    }
    if (record_open(table->dir, id, &record, err) < 0)
        return error_pass(err);
    if (!record.process.exit)
        return output_not_running(err);
    input->accepted.stdin_offset = record.stdin_offset;
    input->accepted.closed = true;
    return 0;
}

/* With one message in flight at a time, there is always credit for it. */
static int exchange(struct input *input, enum message_type type, struct bytes payload,
                    struct error *err)
{
    if (stream_send(input->stream, type, payload, FOREVER, err) < 0)
        return process_guest_error(err);
    return await_receipt(input, err);
}

static int pass_data(struct input *input, struct bytes data, struct error *err)
{
    auto_buffer struct buffer message = {0};
    struct bytes piece;
    uint64_t offset;

    if (!bytes_take_integer(&data, OFFSET_SIZE, &offset) || offset > OFFSET_LIMIT - data.len)
        return error_say(err, EINVAL, "input needs an offset below 2^53");
    if (!input->stream) {
        if ((int64_t)(offset + data.len) > input->accepted.stdin_offset)
            input->accepted.stdin_offset = (int64_t)(offset + data.len);
        return 0;
    }
    if ((int64_t)offset > input->accepted.stdin_offset)
        return error_say(err, EINVAL, "input at offset %lld leaves a gap; go on from %lld",
                         (long long)offset, (long long)input->accepted.stdin_offset);
    while (data.len && bytes_take(&data, min_size(data.len, LINK_CHUNK - OFFSET_SIZE), &piece)) {
        message.len = 0;
        buffer_append_integer(&message, OFFSET_SIZE, offset);
        buffer_append(&message, piece);
        if (exchange(input, MESSAGE_DATA, buffer_bytes(&message), err) < 0)
            return error_pass(err);
        offset += piece.len;
    }
    return 0;
}

static int pass_frame(struct input *input, int type, struct bytes frame, struct error *err)
{
    if (type == FRAME_DATA)
        return pass_data(input, frame, err);
    if (type != FRAME_END)
        return error_say(err, EPROTO, "input is data frames and an end frame");
    return input->stream ? exchange(input, MESSAGE_END, bytes_of("", 0), err) : 0;
}

static int pass_all(struct processes *table, struct input *input, struct call *call,
                    struct error *err)
{
    auto_buffer struct buffer frame = {0};
    int type;

    call_set_result(call, stdin_receipt_message(&input->accepted));
    if (call_reply(call, err) < 0)
        return error_pass(err);
    while ((type = channel_receive(input->fd, &frame, FOREVER, err)) >= 0) {
        processes_note_activity(table);
        if (pass_frame(input, type, buffer_bytes(&frame), err) < 0)
            return error_pass(err);

        /* What a writer sent before it hung up still counts, so a failure here ends nothing. */
        (void)channel_send_message(input->fd, stdin_receipt_message(&input->accepted), FOREVER,
                                   err);
    }
    return type == -ECONNRESET ? 0 : type;
}

int process_serve_write(void *context, struct call *call, struct error *err)
{
    auto_process struct process *process = NULL;
    struct input input = {.fd = call->fd};
    struct process_ref request = {0};
    struct uuid id;

    if (call_decode(call, process_ref_target(&request), err) < 0 ||
        record_parse_id(request.process, &id, err) < 0 ||
        claim_input(context, id, call->fd, &process, err) < 0)
        return error_pass(err);

    int result = open_input(context, id, process != NULL, &input, err);
    if (result == 0)
        result = pass_all(context, &input, call, err);
    stream_close(input.stream);
    if (process)
        yield_input(process);
    return result;
}
