/* Carries a TCP connection both ways, with splice wherever the bytes need no look. */
#pragma once

#include "gateway/inspector.h"
#include "gateway/meter.h"

enum relay_end {
    RELAY_FINISHED, /* both sides closed cleanly */
    RELAY_BROKEN,   /* a side was reset, or cut became readable: reset both */
    RELAY_REFUSED,  /* by the inspector; err says why */
};

/* The sockets are non-blocking, and stay the caller's. */
enum relay_end relay_run(int guest, int upstream, int cut, struct inspector *inspector,
                         struct meter *meter, struct error *err);

/* Lets the socket send what it has queued, such as a server's error. Call it before a reset, which
 * discards that. */
void send_queued_output(int socket);
