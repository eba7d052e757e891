/* stdin on its way to a command. Bytes are kept until the server has them, and each frame names
 * its offset, so a new connection can take up exactly where the old one broke. */
#pragma once

#include "cli/client/websocket_client.h"

/* Starts as {0}. */
struct input {
    struct buffer unconfirmed;
    int64_t offset; /* of its first byte in the command's stdin */
    size_t sent;    /* of it, on this connection */
    int64_t sequence;
    bool has_begun;
    bool has_ended;
    bool end_sent;
};

/* How many more bytes may be appended to unconfirmed now. */
size_t input_room(const struct input *input);
/* A connection has begun, and the server has stdin up to that offset. */
void input_resume(struct input *input, int64_t offset);
void input_confirm(struct input *input, int64_t offset);
/* Queues what this connection has not yet carried. */
void input_send(struct input *input, struct websocket_client *socket);
