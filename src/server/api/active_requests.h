/* The authorised requests in progress. Each project and each token may have only a share of them. A
 * request is cut off when the token, session or open port that it depends on ends. */
#pragma once

#include "server/api/request.h"

int active_requests_start(struct api_server *server, size_t limit, struct error *err);
/* No request may be left. */
void active_requests_stop(struct api_server *server);

/* For a request whose caller and session are set. port is the guest's that it will reach, or 0.
 * Refuses with the reason "too_many". */
int active_requests_add(struct api_request *request, int port, struct error *err);
/* Returns why the request was cut off, or NULL. The request need not have been added. */
const char *active_requests_remove(struct api_request *request);

/* Call this after revoking something. It cuts off the requests that depended on it before it
 * returns. Other replicas do so within a quarter of a second. */
void active_requests_recheck(struct api_server *server);
