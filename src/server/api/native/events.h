#pragma once

#include "server/api/request.h"

/* Attaches over SSE. With a command, the reply is 201 and the stream leads with that. */
int native_stream_session(struct api_request *request, struct session_record *session,
                          json_t *command, struct error *err);
