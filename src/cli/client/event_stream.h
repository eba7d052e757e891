/* Following a log that the API serves as events with rising ids. */
#pragma once

#include "cli/client/client.h"
#include "cli/terminal/arguments.h"

typedef void entry_printer(const struct arguments *arguments, const json_t *entry);

/* Prints each entry once, across lost connections, until the server ends the stream. */
int event_stream_follow(struct client *client, const char *path, const struct arguments *arguments,
                        entry_printer *print, struct error *err);
