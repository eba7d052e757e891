/* Sends stdin to a command. Bytes are kept until the server has confirmed them, and each frame
 * names its offset, so a new connection resumes exactly where the old one broke. */
#pragma once

#include "cli/client/websocket_client.h"

/* Starts as {0}. */
struct input {
    struct buffer unconfirmed;
    int64_t offset; /* where unconfirmed starts in the command's stdin */
    size_t sent;    /* how much of unconfirmed the present connection has carried */
    int64_t sequence;
    bool has_begun;
    bool has_ended;
    bool end_sent;
};

/* Returns how many more bytes may be appended to unconfirmed now. */
size_t input_room(const struct input *input);
/* Starts a new connection, on which the server says that it has stdin up to this offset. */
void input_resume(struct input *input, int64_t offset);
void input_confirm(struct input *input, int64_t offset);
/* Queues what this connection has not yet carried. */
void input_send(struct input *input, struct websocket_client *socket);
