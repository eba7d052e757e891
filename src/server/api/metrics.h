/* Counts for Prometheus, since the API process started. */
#pragma once

#include "server/api/request.h"

/* Counts a request that has been answered. */
void metrics_count(const struct api_request *request, int64_t began_ns);
int metrics_write(struct control *control, struct buffer *into, struct error *err);
