/* The two streams that the host keeps open to a command. */
#pragma once

#include "guest/process_table.h"
#include "protocol/link/link.h"

/* Sends the output from near this offset on, then the exit, and waits for the release. */
int command_follow(struct command *command, struct stream *stream, int64_t offset,
                   struct error *err);

/* Passes input on until the host closes the stream. */
int command_feed(struct command *command, struct stream *stream, struct error *err);
