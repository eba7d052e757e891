/* Runs an E2B build on a thread of its own, and keeps its record up to date. */
#pragma once

#include "server/api/request.h"

/* For a build that control has given to this server. The recipe is the request's body. start and
 * ready are argvs, or NULL. */
int build_run_start(struct api_request *request, json_t *build, json_t *start, json_t *ready,
                    struct error *err);
