/* control/audit.log: a line of JSON for each request that may change something or was refused its
 * token. It holds no body, header or query. */
#pragma once

#include "api/request.h"

void audit_record(const struct api_request *request);
