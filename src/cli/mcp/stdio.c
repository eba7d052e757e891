#include <poll.h>
#include <signal.h>
#include <stdatomic.h>

#include "cli/mcp/server.h"
#include "cli/mcp/transports.h"
#include "cli/terminal/signals.h"
#include "lib/base/clock.h"
#include "lib/base/io.h"
#include "lib/base/thread.h"

#define READ_SIZE (64 * KIB)
/* Calls in progress get this long to end, so that what they make is deleted too. */
#define GRACE_MS 1500

static pthread_mutex_t output_mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int calls;

struct queued_message {
    struct mcp_session *session;
    struct buffer text;
};

static void send_reply(const struct mcp_reply *reply)
{
    auto_buffer struct buffer line = {0};

    if (!reply)
        return;
    mcp_reply_encode(reply, &line);
    buffer_append(&line, bytes_of_text("\n"));
    scoped_lock(&output_mutex);
    /* A failed write needs no handling, since a client that has left also ends the input. */
    (void)!io_write_all(STDOUT_FILENO, buffer_bytes(&line), FOREVER);
}

static void refuse(struct opaque id, const char *why)
{
    auto_arena struct arena arena = {0};

    send_reply(mcp_failure(id, JSON_RPC_INVALID_REQUEST, why, &arena));
}

static void *answer(void *argument)
{
    auto_free struct queued_message *message = argument;
    struct arena arena = {0};

    send_reply(mcp_answer(message->session, buffer_bytes(&message->text), &arena));
    arena_free(&arena);
    buffer_free(&message->text);
    calls--;
    return NULL;
}

static void dispatch(struct mcp_session *session, struct bytes line)
{
    if (calls >= MCP_CALLS_AT_ONCE) {
        auto_arena struct arena arena = {0};
        struct opaque id = mcp_request_id(line, &arena);

        if (id.json)
            refuse(id, "32 calls are in progress; wait for one to end");
        return;
    }

    struct queued_message *message = alloc_zeroed(sizeof(*message));

    message->session = session;
    buffer_append(&message->text, line);
    calls++;
    if (thread_start(answer, message, NULL) < 0)
        (void)answer(message);
}

static void await_calls(int timeout_ms)
{
    for (int64_t deadline = deadline_after(timeout_ms); calls && deadline_left(deadline);)
        clock_sleep_ms(10);
}

int mcp_serve_stdio(struct mcp_session *session, struct error *err)
{
    struct pollfd watched[] = {{STDIN_FILENO, POLLIN}, {signals_fd(), POLLIN}};
    auto_buffer struct buffer input = {0};
    bool is_skipping = false;

    while (!signals_stop_pending()) {
        if (poll(watched, COUNT_OF(watched), FOREVER) < 0 || !watched[0].revents) {
            if (!signals_stop_pending() && signal_asks_to_stop(signals_take()))
                break;
            continue;
        }
        ssize_t count = read(STDIN_FILENO, buffer_reserve(&input, READ_SIZE), READ_SIZE);
        if (count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN))
            break;
        buffer_commit(&input, count < 0 ? 0 : count);
        for (uint8_t *end; (end = memchr(input.ptr, '\n', input.len)); is_skipping = false) {
            size_t length = end - input.ptr;
            if (!is_skipping && strspn(buffer_text(&input), " \t\r") < length)
                dispatch(session, bytes_of(input.ptr, length));
            buffer_drop_front(&input, length + 1);
        }
        if (input.len > MCP_MESSAGE_LIMIT) {
            if (!is_skipping)
                refuse((struct opaque){0}, "a message is at most 8 MiB");
            is_skipping = true;
            input.len = 0;
        }
    }
    await_calls(GRACE_MS);
    /* The signal ends every call but a create that is waiting for its sandbox's id. */
    if (calls && raise(SIGTERM) == 0)
        await_calls(2 * GRACE_MS);
    return 0;
}
