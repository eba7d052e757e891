#include "lib/http/relay.h"

#include <errno.h>
#include <poll.h>

#define PIECE_SIZE (64 * KIB)

struct direction {
    struct transport *from, *to;
    struct bytes pending;
    uint8_t *piece;
    bool has_ended;
};

/* Moves a piece. False if it has to wait. */
static bool advance(struct direction *way)
{
    if (way->has_ended)
        return false;
    if (!way->pending.len) {
        ssize_t got = way->from->read(way->from, way->piece, PIECE_SIZE);

        if (got == -EAGAIN)
            return false;
        if (got <= 0) {
            way->to->close_write(way->to);
            return way->has_ended = true;
        }
        way->pending = bytes_of(way->piece, got);
    }

    struct iovec part = {(void *)way->pending.ptr, way->pending.len};
    ssize_t put = way->to->write(way->to, &part, 1);
    if (put == -EAGAIN)
        return false;
    if (put < 0)
        return way->has_ended = true;
    way->pending = bytes_of(way->pending.ptr + put, way->pending.len - put);
    return true;
}

/* An end that has hung up is not polled while its last bytes wait for the other end, or poll would
 * return at once. */
static struct pollfd watch(const struct direction *out, const struct direction *in)
{
    short events = (short)((!out->has_ended && !out->pending.len ? POLLIN : 0) |
                           (!in->has_ended && in->pending.len ? POLLOUT : 0));

    return (struct pollfd){events || out->has_ended ? out->from->fd : -1, events};
}

void transport_relay(struct relay_end one, struct relay_end other)
{
    auto_free uint8_t *pieces = alloc_resize(NULL, 2, PIECE_SIZE);
    struct direction ways[] = {
        {one.transport, other.transport, one.unread, pieces},
        {other.transport, one.transport, other.unread, pieces + PIECE_SIZE},
    };

    while (!ways[0].has_ended || !ways[1].has_ended) {
        bool moved = advance(&ways[0]);
        if (advance(&ways[1]) || moved)
            continue;

        struct pollfd watched[] = {watch(&ways[0], &ways[1]), watch(&ways[1], &ways[0])};
        (void)poll(watched, COUNT_OF(watched), FOREVER);
        for (size_t i = 0; i < COUNT_OF(ways); i++) {
            if (ways[i].has_ended && watched[i].revents & (POLLHUP | POLLERR))
                return;
        }
    }
}
