/* Only a follower reads a command's output. With none, or with one that waits for the host, the
 * pipes fill and the command waits too. */
#include "guest/process_streams.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include "protocol/link/fields.h"
#include "protocol/link/process_ops.h"

#define CHUNK_OVERHEAD 48
#define KEPT_LIMIT (256 * KIB)
#define ACKNOWLEDGE_EVERY (KEPT_LIMIT / 4)
#define SMALL_READ (4 * KIB)
/* This is more than a terminal's buffers hold. Unlike a pipe, a terminal cannot say how much is
 * waiting in it. */
#define TERMINAL_BACKLOG (128 * KIB)

struct following {
    struct command *command;
    struct output *output;
    struct stream *stream;
    uint64_t turn;
    int64_t unasked_cost;
    int awaited_receipts;
    struct buffer message;
};

static int superseded(struct error *err)
{
    return error_say(err, ECANCELED, "another stream follows the command now");
}

static void drop_before(struct output *output, int64_t offset)
{
    while (output->first && output->start < offset) {
        struct chunk *chunk = output->first;
        size_t dropped = min_size(chunk->size, offset - output->start);

        output->start += (int64_t)dropped;
        output->cost -= (int64_t)dropped;
        chunk->size -= dropped;
        memmove(chunk->message + 1, chunk->message + 1 + dropped, chunk->size);
        if (!chunk->size) {
            output->first = chunk->next;
            output->cost -= CHUNK_OVERHEAD;
            free(chunk);
        }
    }
}

static int send_chunk(struct following *following, struct chunk *chunk, struct error *err)
{
    chunk->message[0] &= ~PROCESS_OUTPUT_ACKNOWLEDGE;
    following->unasked_cost += (int64_t)chunk->size + CHUNK_OVERHEAD;
    if (following->unasked_cost >= ACKNOWLEDGE_EVERY) {
        chunk->message[0] |= PROCESS_OUTPUT_ACKNOWLEDGE;
        following->unasked_cost = 0;
        following->awaited_receipts++;
    }
    return stream_send(following->stream, MESSAGE_DATA, bytes_of(chunk->message, 1 + chunk->size),
                       FOREVER, err);
}

static int take_receipts(struct following *following, struct error *err)
{
    for (; following->awaited_receipts; following->awaited_receipts--) {
        int timeout_ms = following->output->cost >= KEPT_LIMIT ? FOREVER : 0;
        int type = stream_receive(following->stream, &following->message, timeout_ms, err);
        if (type < 0)
            return type == -ETIMEDOUT ? 0 : type;
        drop_before(following->output,
                    fields_integer(buffer_bytes(&following->message), PROCESS_OUTPUT_OFFSET, 0));
    }
    return 0;
}

static size_t waiting_in(int fd)
{
    int count = 0;

    return fd >= 0 && ioctl(fd, FIONREAD, &count) == 0 ? count : 0;
}

/* NULL if there is nothing to read. If the source has ended, it is also closed. */
static struct chunk *read_chunk(struct output *output, int source)
{
    int *fd = &output->sources[source];
    size_t size = min_size(waiting_in(*fd), PROCESS_OUTPUT_CHUNK);

    size = size ? size : SMALL_READ;
    auto_free struct chunk *chunk = alloc_resize(NULL, 1, sizeof(*chunk) + 1 + size);
    ssize_t got = read(*fd, chunk->message + 1, size);
    if (got <= 0) {
        if (got == 0 || (errno != EAGAIN && errno != EINTR))
            close_fd(fd);
        return NULL;
    }
    if ((size_t)got < size)
        chunk = alloc_resize(chunk, 1, sizeof(*chunk) + 1 + got);
    chunk->next = NULL;
    chunk->size = got;
    chunk->message[0] = source == SOURCE_STDERR ? PROCESS_OUTPUT_STDERR : 0;
    *(output->first ? &output->last->next : &output->first) = chunk;
    output->last = chunk;
    output->end += got;
    output->cost += got + CHUNK_OVERHEAD;
    output->remaining[source] -= min_size(got, output->remaining[source]);
    return take_pointer(chunk);
}

/* 1 if there was something to pass on. */
static int pass_on(struct following *following, int source, struct error *err)
{
    if (take_receipts(following, err) < 0)
        return error_pass(err);

    struct chunk *chunk = read_chunk(following->output, source);
    if (!chunk)
        return 0;
    return send_chunk(following, chunk, err) < 0 ? error_pass(err) : 1;
}

/* If the command has exited, this fixes how much output is left to read, since its children may go
 * on writing for ever. */
static int look_for_exit(struct following *following, struct error *err)
{
    scoped_lock(&commands_lock);
    struct command *command = following->command;
    struct output *output = following->output;

    if (command->follower != following->turn)
        return superseded(err);
    if (!command->ended || output->exit_seen)
        return 0;
    output->exit_seen = true;
    close_fd(&command->terminal_peer);
    close_fd(&command->input);
    for (int source = 0; source < SOURCE_COUNT; source++)
        output->remaining[source] =
            command->terminal ? TERMINAL_BACKLOG : waiting_in(output->sources[source]);
    return 0;
}

static int pass_until_exit(struct following *following, struct error *err)
{
    struct output *output = following->output;
    eventfd_t ignored;

    if (look_for_exit(following, err) < 0)
        return error_pass(err);
    while (!output->exit_seen) {
        struct pollfd watch[] = {{output->sources[SOURCE_STDOUT], POLLIN},
                                 {output->sources[SOURCE_STDERR], POLLIN},
                                 {following->command->wake, POLLIN}};
        if (poll(watch, COUNT_OF(watch), FOREVER) < 0)
            continue;
        for (int source = 0; source < SOURCE_COUNT; source++) {
            if (watch[source].revents == POLLHUP && !following->command->terminal)
                close_fd(&output->sources[source]);
            else if (watch[source].revents && pass_on(following, source, err) < 0)
                return error_pass(err);
        }
        if (watch[SOURCE_COUNT].revents && eventfd_read(following->command->wake, &ignored) == 0 &&
            look_for_exit(following, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int pass_the_rest(struct following *following, struct error *err)
{
    struct output *output = following->output;

    for (int source = 0; source < SOURCE_COUNT; source++) {
        int passed = 1;
        while (output->sources[source] >= 0 && output->remaining[source] && passed > 0)
            passed = pass_on(following, source, err);
        if (passed < 0)
            return passed;
        discard_until_end(&output->sources[source]);
    }
    return 0;
}

static void describe_exit(struct command *command)
{
    scoped_lock(&commands_lock);
    struct buffer *exit = &command->output.exit;
    int status = command->wait_status;

    if (WIFSIGNALED(status))
        fields_add_integer(exit, PROCESS_SIGNAL, WTERMSIG(status));
    else
        fields_add_integer(exit, PROCESS_EXIT_CODE, WEXITSTATUS(status));
    fields_add_integer(exit, PROCESS_TIMED_OUT, command->timed_out && WIFSIGNALED(status));
    fields_add_integer(exit, PROCESS_OUT_OF_MEMORY,
                       status != 0 && group_ran_out_of_memory(command->group));
    fields_add_integer(exit, PROCESS_STDIN_OFFSET, command->input_offset);
}

static int send_what_is_kept(struct following *following, int64_t offset, struct error *err)
{
    auto_buffer struct buffer description = {0};

    drop_before(following->output, offset);
    buffer_append(&description, buffer_bytes(&following->command->description));
    fields_add_integer(&description, PROCESS_OUTPUT_OFFSET, following->output->start);

    int result =
        stream_send(following->stream, MESSAGE_FIELDS, buffer_bytes(&description), FOREVER, err);
    for (struct chunk *chunk = following->output->first; chunk && result >= 0; chunk = chunk->next)
        result = send_chunk(following, chunk, err);
    return result;
}

static int send_all(struct following *following, int64_t offset, struct error *err)
{
    struct buffer *exit = &following->output->exit;

    if (send_what_is_kept(following, offset, err) < 0 || pass_until_exit(following, err) < 0 ||
        pass_the_rest(following, err) < 0)
        return error_pass(err);
    if (!exit->len)
        describe_exit(following->command);

    int type = stream_send(following->stream, MESSAGE_FIELDS, buffer_bytes(exit), FOREVER, err);
    while (type >= 0 && type != MESSAGE_END)
        type = stream_receive(following->stream, &following->message, FOREVER, err);
    if (type < 0)
        return type;
    command_forget(following->command);
    return 0;
}

/* Makes this stream the command's only follower. The follower of an earlier epoch may still be
 * waiting for output, and must be told that its stream is gone. A stream of an earlier epoch that
 * gets here late must not replace a newer one. */
static int take_over(struct following *following, struct error *err)
{
    scoped_lock(&commands_lock);
    struct command *command = following->command;

    if (command->followed &&
        stream_receive(following->stream, &following->message, 0, err) != -ETIMEDOUT)
        return superseded(err);
    following->turn = ++command->follower;
    while (command->followed) {
        (void)eventfd_write(command->wake, 1);
        condition_wait(&commands_changed, &commands_lock, FOREVER);
        if (command->follower != following->turn)
            return superseded(err);
    }
    command->followed = true;
    return 0;
}

int command_follow(struct command *command, struct stream *stream, int64_t offset,
                   struct error *err)
{
    struct following following = {command, &command->output, stream};

    if (take_over(&following, err) < 0) {
        buffer_free(&following.message);
        return error_pass(err);
    }
    int result = send_all(&following, offset, err);
    buffer_free(&following.message);

    scoped_lock(&commands_lock);
    command->followed = false;
    pthread_cond_broadcast(&commands_changed);
    return result;
}
