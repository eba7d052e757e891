/* E2B's API, as a translation onto control. docs/e2b.md lists what differs. */
#pragma once

#include "server/api/e2b/build_run.h"
#include "server/api/router.h"

/* E2B's REST API, and the calls that its daemon, envd, would serve in each sandbox. */
extern const struct dialect e2b_dialect, envd_dialect;
