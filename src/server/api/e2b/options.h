/* The options of E2B's REST API that berth honours. Every other one is refused, also one that a
 * newer SDK brings, since nothing says that leaving it out is harmless. No I/O. */
#pragma once

#include "server/api/e2b/shared.h"

/* body may be NULL. An option that is null or empty counts as left out. Refuses with the reason
 * bad_value. */
int e2b_check_options(const struct route *route, const struct http_target *target,
                      const json_t *body, struct error *err);
