/* Moves bytes between a session and its two connections. */
#pragma once

#include "gateway/relay.h"
#include "gateway/session.h"
#include "lib/http/transport.h"

/* sides is by enum side; the upstream's fd is -1 if there is none, as may cut be. */
enum relay_end pump_run(struct session *session, struct transport sides[2], int cut,
                        struct meter *meter);
