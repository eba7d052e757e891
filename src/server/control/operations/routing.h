/* Which node a call goes to. On a lone host each of these gives the empty id at once. */
#pragma once

#include "server/control/nodes/node_client.h"

/* If only the bucket has the sandbox, this first has a node fetch it. */
int route_to_sandbox(struct control *control, const char *id, struct uuid *ret, struct error *err);
int route_to_snapshot(struct control *control, const char *id, struct uuid *ret, struct error *err);
/* For a call about a project's templates or secrets. With "", for one that any node can serve. */
int route_to_project(struct control *control, const char *project, struct uuid *ret,
                     struct error *err);

/* node_client_stream and node_client_call for the sandbox's node. They add the sandbox to the
 * request as a struct call_target, together with the project if that is not NULL. */
int stream_from_sandbox(struct control *control, const char *project, const char *sandbox,
                        struct rpc rpc, int timeout_ms, struct error *err);
int call_about_sandbox(struct control *control, const char *sandbox, struct rpc rpc, int timeout_ms,
                       struct error *err);
/* node_client_call for the project's node. */
int call_for_project(struct control *control, const char *project, struct rpc rpc, int timeout_ms,
                     struct error *err);
