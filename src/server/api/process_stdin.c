#include "server/api/process_stdin.h"

#include "protocol/api/body.h"

#define UNSENT_LIMIT (2 * MIB)
#define UNANSWERED_LIMIT 4096
#define ANSWER_TIMEOUT_MS (60 * 1000)
#define DELIVERY_TIMEOUT_MS 1000
/* A client that reconnects at once can arrive before the keeper has seen its last connection go. */
#define TAKEOVER_TIMEOUT_MS 500
#define TAKEOVER_STEP_MS 25

int process_stdin_open(struct process_stdin *input, const struct process_feed *feed,
                       struct error *err)
{
    struct process_ref process = {feed->process_id.text};
    struct stdin_receipt receipt = {0};
    int64_t deadline = deadline_after(TAKEOVER_TIMEOUT_MS);

    while ((input->fd = control_stream(feed->control, &feed->caller, feed->sandbox.text,
                                       rpc_process_write(&process, NULL, &receipt), err)) < 0) {
        if (!error_is(err, REASON_ALREADY_ATTACHED) || !deadline_left(deadline))
            return error_pass(err);
        clock_sleep_ms(TAKEOVER_STEP_MS);
    }
    input->accepted = input->next_offset = receipt.stdin_offset;
    return 0;
}

void process_stdin_deliver(struct process_stdin *input)
{
    int64_t deadline = deadline_after(DELIVERY_TIMEOUT_MS);
    struct error ignored;

    while (input->fd >= 0 && input->unanswered && deadline_left(deadline) &&
           io_wait(input->fd, process_stdin_watch(input).events, deadline) > 0)
        (void)process_stdin_advance(input, &ignored);
}

void process_stdin_hang_up(struct process_stdin *input)
{
    close_fd(&input->fd);
    buffer_free(&input->unsent);
}

/* channel_send could block, so the frame is written into the queue here. */
static void queue_frame_header(struct process_stdin *input, enum frame_type type, size_t length)
{
    buffer_append_integer(&input->unsent, 1, type);
    buffer_append_integer(&input->unsent, 4, length);
    input->unanswered++;
}

int process_stdin_queue(struct process_stdin *input, int64_t offset, struct bytes data,
                        struct error *err)
{
    if (offset > input->next_offset)
        return bad_value(err, "offset", "leaves a gap: the input so far ends at %lld",
                         (long long)input->next_offset);
    queue_frame_header(input, FRAME_DATA, 8 + data.len);
    buffer_append_integer(&input->unsent, 8, offset);
    buffer_append(&input->unsent, data);
    if (offset + (int64_t)data.len > input->next_offset)
        input->next_offset = offset + (int64_t)data.len;
    return 0;
}

void process_stdin_queue_end(struct process_stdin *input)
{
    queue_frame_header(input, FRAME_END, 0);
}

bool process_stdin_has_room(const struct process_stdin *input)
{
    return input->unsent.len < UNSENT_LIMIT && input->unanswered < UNANSWERED_LIMIT;
}

struct pollfd process_stdin_watch(const struct process_stdin *input)
{
    return (struct pollfd){input->fd, (short)(POLLIN | (input->unsent.len ? POLLOUT : 0))};
}

int process_stdin_advance(struct process_stdin *input, struct error *err)
{
    struct stdin_receipt receipt = {0};

    /* A failed write needs no handling: the read below then tells why. */
    ssize_t put = input->unsent.len ? write(input->fd, input->unsent.ptr, input->unsent.len) : 0;
    buffer_drop_front(&input->unsent, put > 0 ? put : 0);

    if (io_wait(input->fd, POLLIN, 0) < 0)
        return 0;
    if (channel_receive_message(input->fd, NULL, stdin_receipt_target(&receipt), ANSWER_TIMEOUT_MS,
                                err) < 0) {
        close_fd(&input->fd);
        return error_pass(err);
    }
    input->accepted = receipt.stdin_offset;
    if (!input->unanswered)
        return 0;
    input->unanswered--;
    return 1;
}
