/* Packets with descriptors, on a pair of SOCK_SEQPACKET sockets. Each call keeps to its timeout
 * even if the peer has made a shared descriptor blocking. Failures are negative errnos. */
#pragma once

#include "lib/base/io.h"

#define SEQPACKET_FD_LIMIT 4

struct fd_list {
    int fds[SEQPACKET_FD_LIMIT];
    size_t count;
};

#define FD_LIST(...) ((struct fd_list){{__VA_ARGS__}, COUNT_OF(((const int[]){__VA_ARGS__}))})
#define NO_FDS ((struct fd_list){0})
#define auto_fd_list __attribute__((cleanup(fd_list_close)))

void fd_list_close(struct fd_list *list);

must_check int seqpacket_pair(int ret[2]);
/* The descriptors stay the caller's. */
must_check int seqpacket_send(int socket, struct bytes packet, struct fd_list fds, int timeout_ms);
/* Returns the packet's size, or -ECONNRESET once the peer is gone. A packet that does not fit, or
 * has more than most_fds descriptors, is dropped with -EBADMSG. ret_fds may be NULL if that is 0.
 */
ssize_t seqpacket_receive(int socket, void *into, size_t size, size_t most_fds,
                          struct fd_list *ret_fds, int timeout_ms);
/* The same with at most one descriptor. *ret_fd is -1 if none came, or if this process is at its
 * limit of descriptors. The packet is delivered either way. */
ssize_t seqpacket_receive_optional_fd(int socket, void *into, size_t size, int *ret_fd,
                                      int timeout_ms);

/* A file in memory, for content that is too large for a packet. Its offset is 0. */
int memory_file_new(struct bytes content);
