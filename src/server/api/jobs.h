/* What the dialects share of imports and builds. */
#pragma once

#include "server/api/request.h"
#include "server/builder/job.h"

/* For this caller. Its report does nothing, but fails once the client has left. */
struct job job_for(struct api_request *request);

/* Both return a file with no name: the second with the request's body, less its compression. */
int make_scratch_file(const struct api_options *options, struct error *err);
int request_spool_body(struct api_request *request, bool may_be_gzip, struct error *err);
