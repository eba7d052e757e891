/* Proxies HTTP between the guest and an upstream, taking bytes and giving bytes. Both sides speak
 * the same version. No I/O. */
#pragma once

#include "gateway/exchange.h"

/* No input is wanted while this much waits to go to the other side. */
#define SESSION_BACKLOG (256 * KIB)

enum side {
    SIDE_GUEST,
    SIDE_UPSTREAM,
};

enum session_state {
    SESSION_OPEN,
    SESSION_DONE,   /* close, once the output is written */
    SESSION_BROKEN, /* reset, once the output is written */
};

struct session {
    struct proxy *proxy;
    struct buffer out[2]; /* by side */
    enum session_state state;
    bool is_blocked[2]; /* input from that side would only pile up */

    void (*feed)(struct session *session, enum side from, struct bytes input);
    void (*end)(struct session *session, enum side from);
    /* After output was written. */
    void (*advance)(struct session *session);
    void (*free)(struct session *session);
};

struct session *http1_session_new(struct proxy *proxy);
struct session *http2_session_new(struct proxy *proxy);
