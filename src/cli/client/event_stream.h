/* Follows a log that the API serves as events with rising ids. */
#pragma once

#include "cli/client/client.h"
#include "cli/client/replies.h"

/* Hands each event to print once, across lost connections, until the server ends the stream. */
int event_stream_follow(struct client *client, const char *path, event_handler *print,
                        void *context, struct error *err);
