/* control/audit.log: a line of JSON for each request that may change something, opens a stream or
 * was refused its token. It holds no body, header or query. */
#pragma once

#include "server/api/request.h"

/* Writes the request's line, if it needs one and has none yet. The first call comes just before the
 * reply is sent, so that no client hears of something that is not in the log. */
void audit_record(struct api_request *request);
/* A further line, for a request that was cut off. */
void audit_record_cut(const struct api_request *request, const char *reason);
