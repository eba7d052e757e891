/* A client of Firecracker's API: HTTP/1.1 with a length on every body. The guest may have taken
 * Firecracker over, so replies are bounded in size and time. */
#pragma once

#include "protocol/vmm/firecracker.h"

/* The body may be NO_MESSAGE, and ret NULL; ret gets only the state. A refusal is EIO with
 * Firecracker's own words, and a closed connection ECONNRESET. */
int firecracker_call(int fd, const char *method, const char *path, struct message body,
                     struct firecracker_answer *ret, struct error *err);

/* Joins a new connection to the vsock device's socket with a port of the guest. ECONNRESET if
 * nothing listens there yet. */
int firecracker_connect_port(int fd, int port, int64_t deadline, struct error *err);

struct firecracker_reply {
    int status;
    struct bytes body;
};

/* 1 if input holds a whole reply, 0 if more must come, or -EPROTO. */
int firecracker_parse_reply(struct bytes input, struct firecracker_reply *ret);
