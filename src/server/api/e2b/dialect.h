/* E2B's API, as a translation onto control. docs/e2b.md lists what differs. */
#pragma once

#include "server/api/router.h"

/* Its REST API, and what its daemon in a sandbox would serve. */
extern const struct dialect e2b_dialect, envd_dialect;

/* Ends the builds that are left, before control closes. */
void e2b_end_builds(void);
