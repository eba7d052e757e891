/* The options of E2B's REST API that berth honours. Every other one is refused, also one that a
 * newer SDK brings, since nothing says that ignoring it is harmless. This does no I/O. */
#pragma once

#include "server/api/router.h"

/* An option that is null or empty counts as left out. A refusal has REASON_BAD_VALUE. */
int e2b_check_options(const struct route *route, const struct http_target *target,
                      struct client_body body, struct error *err);
