/* Requests that start an operation on the server, and the wait for its end. Ids are the API's, with
 * their prefixes. */
#pragma once

#include "cli/client/client.h"
#include "protocol/api/operations.h"

/* An operation that does not succeed is an error. */
int await_operation(struct client *client, const struct operation_handle *handle,
                    struct error *err);

/* These three send a request and wait for its operation. body may be NO_MESSAGE. */
int operate(struct client *client, const char *method, const char *path, struct message body,
            struct arena *arena, struct operation_handle *ret, struct error *err);
int sandbox_act(struct client *client, const char *id, const char *action, struct message body,
                struct error *err);
int sandbox_delete(struct client *client, const char *id, bool force, struct error *err);
