#pragma once

#include <libmnl/libmnl.h>

#include "lib/base/io.h"

/* Requests that go to the kernel in one write. Starts as {0}; every caller's content is fixed. */
struct netlink_batch {
    _Alignas(struct nlmsghdr) char space[2048];
    struct nlmsghdr *last;
};

/* Starts the next request with a copy of its family's header. Attributes may follow. */
struct nlmsghdr *netlink_add(struct netlink_batch *batch, uint16_t type, uint16_t flags,
                             struct bytes header);
/* The kernel has done the work on return: 0, or the first failure as a negative errno. The start of
 * a request's answer is copied to ret_answer. */
int netlink_run(int socket, const struct netlink_batch *batch, void *ret_answer, size_t size);
