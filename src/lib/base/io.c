#include "lib/base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/random.h>

int io_wait(int fd, short events, int64_t deadline)
{
    struct pollfd watch = {.fd = fd, .events = events};

    for (;;) {
        int ready = poll(&watch, 1, deadline_left(deadline));
        if (ready >= 0)
            return ready ? watch.revents : -ETIMEDOUT;
        if (errno != EINTR)
            return -errno;
    }
}

/* After a failed read or write: not negative if it is worth another try. */
static int wait_to_retry(int fd, short events, int64_t deadline)
{
    if (errno == EAGAIN)
        return io_wait(fd, events, deadline);
    return errno == EINTR ? 0 : -errno;
}

int io_read_exactly(int fd, void *into, size_t count, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);

    for (size_t done = 0; done < count;) {
        ssize_t got = read(fd, (uint8_t *)into + done, count - done);
        if (got == 0)
            return -ECONNRESET;
        if (got > 0) {
            done += got;
            continue;
        }
        int waited = wait_to_retry(fd, POLLIN, deadline);
        if (waited < 0)
            return waited;
    }
    return 0;
}

int io_read_to_end(int fd, size_t limit, struct buffer *into)
{
    const size_t step = 16 * KIB;

    while (into->len <= limit) {
        ssize_t got = read(fd, buffer_reserve(into, step), step);
        int waited = got < 0 ? wait_to_retry(fd, POLLIN, FOREVER) : 0;
        buffer_commit(into, got < 0 ? 0 : got);
        if (got == 0 || waited < 0)
            return waited;
    }
    return -EFBIG;
}

int io_write_vector(int fd, struct iovec *parts, int count, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);

    while (count) {
        ssize_t put = writev(fd, parts, count);
        if (put < 0) {
            int waited = wait_to_retry(fd, POLLOUT, deadline);
            if (waited < 0)
                return waited;
            continue;
        }
        for (; count && (size_t)put >= parts->iov_len; parts++, count--)
            put -= (ssize_t)parts->iov_len;
        if (count) {
            parts->iov_base = (uint8_t *)parts->iov_base + put;
            parts->iov_len -= put;
        }
    }
    return 0;
}

int io_write_all(int fd, struct bytes bytes, int timeout_ms)
{
    struct iovec part = {(void *)bytes.ptr, bytes.len};

    return io_write_vector(fd, &part, bytes.len ? 1 : 0, timeout_ms);
}

int io_write_at(int fd, struct bytes bytes, off_t offset)
{
    while (bytes.len) {
        ssize_t put = pwrite(fd, bytes.ptr, bytes.len, offset);

        if (put <= 0)
            return put < 0 ? -errno : -EIO;
        bytes = bytes_of(bytes.ptr + put, bytes.len - put);
        offset += put;
    }
    return 0;
}

int io_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);

    return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

void random_fill(void *into, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t got = getrandom((uint8_t *)into + done, count - done, 0);
        if (got > 0)
            done += got;
        else if (errno != EINTR)
            abort();
    }
}
