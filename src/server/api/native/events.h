/* A process's output as server-sent events. */
#pragma once

#include "protocol/api/processes.h"
#include "server/api/request.h"

/* Starts the session's command if nothing has yet. command is for the first frame of a request that
 * has just made the session, or NULL. */
int native_stream_session(struct api_request *request, struct session_record *session,
                          const struct command_view *command, struct error *err);
