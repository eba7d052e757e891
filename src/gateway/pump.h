/* Moves bytes between a session and its two connections. */
#pragma once

#include "gateway/relay.h"
#include "gateway/session.h"
#include "lib/http/transport.h"

/* sides is indexed by enum side. The upstream's fd is -1 if there is none. The pump ends when cut
 * is readable, and cut may be -1 too. */
enum relay_end pump_run(struct session *session, struct transport sides[2], int cut,
                        struct meter *meter);
