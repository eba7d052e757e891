/* Runs an E2B build on a thread of its own, and keeps its record up to date. */
#pragma once

#include "protocol/e2b/templates.h"
#include "server/api/request.h"
#include "server/control/resources/builds.h"

/* For a build that control has given to this server. The build and the recipe are in the arena,
 * which this takes. */
int build_run_start(struct api_request *request, const struct build_record *build,
                    const struct e2b_recipe *recipe, struct arena *arena, struct error *err);

/* Ends the builds that are left, before control closes. */
void e2b_end_builds(void);
