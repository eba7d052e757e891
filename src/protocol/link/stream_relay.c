#include <poll.h>
#include <sys/socket.h>

#include "lib/base/io.h"
#include "lib/base/thread.h"
#include "protocol/link/port_ops.h"

struct relay {
    struct stream *stream;
    int socket;
    int patience_ms;
};

static int send_on(const struct relay *relay, enum message_type type, struct bytes payload)
{
    struct error err;
    int result;

    do
        result = stream_send(relay->stream, type, payload, relay->patience_ms, &err);
    while (result == -ETIMEDOUT && io_wait(relay->socket, 0, deadline_after(0)) == -ETIMEDOUT);
    return result;
}

static void *carry_to_stream(void *argument)
{
    const struct relay *relay = argument;
    auto_free uint8_t *piece = alloc_resize(NULL, 1, LINK_CHUNK);
    int result = 0;

    while (result == 0 && io_wait(relay->socket, POLLIN, FOREVER) > 0) {
        ssize_t count = read(relay->socket, piece, LINK_CHUNK);

        if (count > 0)
            result = send_on(relay, MESSAGE_DATA, bytes_of(piece, count));
        else if (count == 0 || (errno != EAGAIN && errno != EINTR))
            break;
    }
    if (result == 0)
        (void)send_on(relay, MESSAGE_END, bytes_of(NULL, 0));
    /* The other direction goes on until the socket hangs up. */
    (void)io_wait(relay->socket, 0, FOREVER);
    stream_cancel(relay->stream);
    return NULL;
}

void stream_relay(struct stream *stream, int socket, int patience_ms)
{
    struct relay relay = {stream, socket, patience_ms};
    auto_buffer struct buffer message = {0};
    bool is_writable = true;
    struct error err;
    pthread_t other;

    if (thread_start(carry_to_stream, &relay, &other) < 0)
        return;
    /* A socket that accepts no more data may still have an answer to send, so this keeps reading
     * the stream. */
    for (int type; (type = stream_receive(stream, &message, FOREVER, &err)) >= 0;) {
        if (type != MESSAGE_DATA)
            (void)shutdown(socket, SHUT_WR);
        else if (is_writable)
            is_writable = io_write_all(socket, buffer_bytes(&message), FOREVER) == 0;
    }
    (void)shutdown(socket, SHUT_RDWR);
    pthread_join(other, NULL);
}
