/* Input goes straight into the command's pipe or terminal, and the offset counts what went in. */
#include "guest/process_streams.h"

#include <poll.h>
#include <termios.h>

#include "protocol/link/fields.h"
#include "protocol/link/process_ops.h"

/* How long a writer that waits for room may take to notice that its stream has ended or was
 * replaced. */
#define RECHECK_MS 500

struct feeding {
    struct command *command;
    struct stream *stream;
    uint64_t turn;
};

/* Needs the lock. Returns how many bytes are done with. Input that the command no longer reads is
 * dropped, and counts as done. */
static size_t write_some(struct command *command, struct bytes data)
{
    ssize_t put = command->input < 0 ? 0 : write(command->input, data.ptr, data.len);

    if (put > 0)
        return put;
    if (put < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (!command->terminal)
        close_fd(&command->input);
    return data.len;
}

/* The host sends nothing while it awaits a receipt, so a message or an error here means that it has
 * left. */
static int await_room(struct feeding *feeding, struct error *err)
{
    auto_buffer struct buffer message = {0};
    int input = feeding->command->input;

    pthread_mutex_unlock(&commands_lock);
    (void)io_wait(input, POLLOUT, deadline_after(RECHECK_MS));
    int type = stream_receive(feeding->stream, &message, 0, err);
    pthread_mutex_lock(&commands_lock);
    return type == -ETIMEDOUT ? 0 : error_say(err, ECONNRESET, "the writer has left");
}

/* Needs the lock. counted is false for bytes that the agent adds itself, which do not move the
 * offset. */
static int write_all(struct feeding *feeding, struct bytes data, bool counted, struct error *err)
{
    struct command *command = feeding->command;
    struct bytes written;

    while (data.len) {
        if (command->writer != feeding->turn)
            return error_say(err, ECANCELED, "another stream writes to the command now");
        if (bytes_take(&data, write_some(command, data), &written) && written.len && counted) {
            uint8_t last = written.ptr[written.len - 1];
            command->input_offset += (int64_t)written.len;
            command->input_in_line = last != '\n' && last != '\r';
        }
        if (data.len && await_room(feeding, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int take_data(struct feeding *feeding, struct bytes data, struct error *err)
{
    scoped_lock(&commands_lock);
    uint64_t accepted = feeding->command->input_offset, offset;
    struct bytes repeated;

    if (!bytes_take_integer(&data, 8, &offset) || offset > accepted)
        return error_say(err, EINVAL, "the input leaves a gap");
    return bytes_take(&data, accepted - offset, &repeated) ? write_all(feeding, data, true, err)
                                                           : 0;
}

/* A terminal cannot be half closed. It gets the end-of-file key, twice if the first press would
 * only finish a line, and stays open for whoever attaches next. */
static int take_end(struct feeding *feeding, struct error *err)
{
    scoped_lock(&commands_lock);
    struct command *command = feeding->command;
    struct termios modes;

    if (!command->terminal || tcgetattr(command->input, &modes) < 0) {
        close_fd(&command->input);
        return 0;
    }
    const uint8_t keys[] = {modes.c_cc[VEOF], modes.c_cc[VEOF]};
    size_t presses = command->input_in_line && (modes.c_lflag & ICANON) ? 2 : 1;
    command->input_in_line = false;
    return write_all(feeding, bytes_of(keys, presses), false, err);
}

static void describe_input(struct command *command, bool just_ended, struct buffer *receipt)
{
    scoped_lock(&commands_lock);

    receipt->len = 0;
    fields_add_integer(receipt, PROCESS_STDIN_OFFSET, command->input_offset);
    fields_add_integer(receipt, PROCESS_STDIN_CLOSED, just_ended || command->input < 0);
}

/* Makes this stream the command's only writer. A stream that has already ended must not replace a
 * newer one. */
static bool take_over(struct feeding *feeding, struct buffer *message, struct error *err)
{
    scoped_lock(&commands_lock);

    if (stream_receive(feeding->stream, message, 0, err) != -ETIMEDOUT)
        return false;
    feeding->turn = ++feeding->command->writer;
    return true;
}

int command_feed(struct command *command, struct stream *stream, struct error *err)
{
    auto_buffer struct buffer message = {0};
    auto_buffer struct buffer receipt = {0};
    struct feeding feeding = {command, stream};

    if (!take_over(&feeding, &message, err))
        return 0;
    for (int type = 0;;) {
        describe_input(command, type == MESSAGE_END, &receipt);
        if (stream_send(stream, MESSAGE_FIELDS, buffer_bytes(&receipt), FOREVER, err) < 0 ||
            (type = stream_receive(stream, &message, FOREVER, err)) < 0)
            return error_pass(err);
        if ((type == MESSAGE_END ? take_end(&feeding, err)
                                 : take_data(&feeding, buffer_bytes(&message), err)) < 0)
            return error_pass(err);
    }
}
