/* Projects' limits. */
#pragma once

#include "protocol/store/quotas.h"
#include "server/store/store.h"

int require_project(struct store *store, const char *name, struct error *err);
/* In a transaction: refuses to add so much if a quota of the project has no room for it. A quota to
 * which more adds nothing is not looked at. */
int quota_check(struct store *store, const char *project, struct project_usage more,
                struct error *err);
