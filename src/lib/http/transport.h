/* The bytes under HTTP: a plain socket, or anything with the same three calls, such as TLS. */
#pragma once

#include "lib/base/io.h"

/* No call blocks: each gives a count or a negative errno, and -EAGAIN asks for a poll on fd. A
 * transport may hold input back, so read until -EAGAIN before polling. */
struct transport {
    int fd;
    void *state;
    ssize_t (*read)(struct transport *transport, void *into, size_t size);
    ssize_t (*write)(struct transport *transport, const struct iovec *parts, int count);
    void (*close_write)(struct transport *transport);
    bool is_secure;
};

/* Borrows a non-blocking socket. */
struct transport transport_of_socket(int fd);

/* Waits for some input. 0 at its end. */
ssize_t transport_read(struct transport *transport, void *into, size_t size, int64_t deadline);
/* It changes the parts as it writes them. The timeout limits each wait for the peer, not the whole
 * write. */
must_check int transport_write(struct transport *transport, struct iovec *parts, int count,
                               int stall_timeout_ms);
