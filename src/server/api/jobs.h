/* What the dialects share of imports and builds. */
#pragma once

#include "server/api/request.h"
#include "server/builder/job.h"

/* A job for the request's caller. Its report sends nothing, and fails once the client has left. */
struct job job_for(struct api_request *request);

/* Both return a file with no name. The first one is empty. The second holds the request's body,
 * decompressed if it may be gzip and is. */
int make_scratch_file(const struct api_options *options, struct error *err);
int request_spool_body(struct api_request *request, bool may_be_gzip, struct error *err);
