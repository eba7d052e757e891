/* Reading and listing sandboxes. */
#pragma once

#include "protocol/e2b/sandbox_views.h"
#include "server/api/e2b/handler.h"

/* The result is in the request's arena. */
int e2b_view_access(struct api_request *request, const char *id, struct e2b_sandbox_access *ret,
                    struct error *err);

/* If the route of e2b_list has a variant, it lists only the running sandboxes. */
e2b_handler e2b_get, e2b_list, e2b_metrics;
