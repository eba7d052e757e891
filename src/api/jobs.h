/* What the dialects share of imports and builds. */
#pragma once

#include "api/request.h"
#include "builder/job.h"

/* For this caller. Its report does nothing, but fails once the client has left. */
struct job job_for(struct api_request *request);

/* The request's body in a file with no name, or a failure. */
int request_spool_body(struct api_request *request, struct error *err);
