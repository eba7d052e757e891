/* Descriptors, and whole reads and writes on them. Results are 0 or a negative errno. Timeouts
 * bind only non-blocking descriptors. Every program of berth ignores SIGPIPE. */
#pragma once

#include <sys/uio.h>
#include <unistd.h>

#include "lib/base/bytes.h"
#include "lib/base/clock.h"

#define auto_fd __attribute__((cleanup(close_fd)))

static inline void close_fd(int *fd)
{
    if (*fd >= 0)
        (void)close(*fd);
    *fd = -1;
}

static inline int take_fd(int *fd)
{
    int taken = *fd;

    *fd = -1;
    return taken;
}

/* The poll() events that came, or -ETIMEDOUT. */
int io_wait(int fd, short events, int64_t deadline);
/* -ECONNRESET if the input ends first. */
must_check int io_read_exactly(int fd, void *into, size_t count, int timeout_ms);
/* Appends all input up to its end. -EFBIG past limit. */
must_check int io_read_to_end(int fd, size_t limit, struct buffer *into);
must_check int io_write_all(int fd, struct bytes bytes, int timeout_ms);
/* It changes the parts as it writes them. */
must_check int io_write_vector(int fd, struct iovec *parts, int count, int timeout_ms);
/* Writes to a file, and leaves the file's position alone. */
must_check int io_write_at(int fd, struct bytes bytes, off_t offset);
int io_set_nonblocking(int fd);
void random_fill(void *into, size_t count);
