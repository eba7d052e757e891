#include "lib/http/transport.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

static ssize_t count_or_errno(ssize_t count)
{
    return count >= 0 ? count : errno == EINTR ? -EAGAIN : -errno;
}

static ssize_t socket_read(struct transport *transport, void *into, size_t size)
{
    return count_or_errno(recv(transport->fd, into, size, 0));
}

static ssize_t socket_write(struct transport *transport, const struct iovec *parts, int count)
{
    struct msghdr message = {.msg_iov = (struct iovec *)parts, .msg_iovlen = count};

    return count_or_errno(sendmsg(transport->fd, &message, MSG_NOSIGNAL));
}

static void socket_close_write(struct transport *transport)
{
    (void)shutdown(transport->fd, SHUT_WR);
}

struct transport transport_of_socket(int fd)
{
    return (struct transport){
        .fd = fd, .read = socket_read, .write = socket_write, .close_write = socket_close_write};
}

ssize_t transport_read(struct transport *transport, void *into, size_t size, int64_t deadline)
{
    for (;;) {
        ssize_t got = transport->read(transport, into, size);
        if (got != -EAGAIN)
            return got;
        int waited = io_wait(transport->fd, POLLIN, deadline);
        if (waited < 0)
            return waited;
    }
}

int transport_write(struct transport *transport, struct iovec *parts, int count,
                    int stall_timeout_ms)
{
    for (size_t done = 0;;) {
        for (; count && done >= parts->iov_len; parts++, count--)
            done -= parts->iov_len;
        if (!count)
            return 0;
        *parts = (struct iovec){(uint8_t *)parts->iov_base + done, parts->iov_len - done};

        ssize_t put = transport->write(transport, parts, count);
        done = put > 0 ? put : 0;
        if (put == -EAGAIN)
            put = io_wait(transport->fd, POLLOUT, deadline_after(stall_timeout_ms));
        if (put < 0)
            return (int)put;
    }
}
