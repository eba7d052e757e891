/* The authorised requests in progress. Each project and token has a share of them, and each is cut
 * off when the token, session or port that it rests on ends. */
#pragma once

#include "server/api/request.h"

int active_requests_start(struct api_server *server, size_t limit, struct error *err);
/* Once no request is left. */
void active_requests_stop(struct api_server *server);

/* For a request whose caller and session are set. port is the guest's that it will reach, or 0.
 * Refuses with the reason "too_many". */
int active_requests_add(struct api_request *request, int port, struct error *err);
/* Takes a request that was never added too. Gives why it was cut off, or NULL. */
const char *active_requests_remove(struct api_request *request);

/* After this replica has revoked something: cuts off what rested on it, before returning. Other
 * replicas do so within a quarter of a second. */
void active_requests_recheck(struct api_server *server);
