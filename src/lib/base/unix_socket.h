/* Unix stream sockets, named within a folder whose path may be too long for a socket address.
 * Descriptors that come back are non-blocking and close on exec. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/io.h"

/* Replaces a stale socket of that name. */
int unix_listen(int dir, const char *name, struct error *err);
int unix_connect(int dir, const char *name, struct error *err);
/* Waits for a connection. A descriptor or a negative errno. */
int unix_accept(int listener, int timeout_ms);
int unix_pair(int ret[2], struct error *err);

/* A descriptor travels with one byte of its own. 0, the descriptor, or a negative errno. */
must_check int unix_send_fd(int socket, int fd, int timeout_ms);
int unix_receive_fd(int socket, int timeout_ms);
