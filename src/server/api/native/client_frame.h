/* What a client sends on a WebSocket. No I/O. */
#pragma once

#include "protocol/codec/json.h"

#define CLIENT_FRAME_LIMIT (2 * MIB)
#define NOT_GIVEN (-1)

enum client_frame_type {
    CLIENT_ATTACH,
    CLIENT_INPUT,
    CLIENT_CLOSE_STDIN,
    CLIENT_RESIZE,
    CLIENT_SIGNAL,
    CLIENT_HEARTBEAT,
    CLIENT_CLOSE,
};

/* Starts as {0}. Numbers that the frame lacks are NOT_GIVEN. */
struct client_frame {
    enum client_frame_type type;
    int64_t seq;
    int64_t last_event_id;
    int64_t offset;
    int64_t cols;
    int64_t rows;
    int64_t signal;
    struct buffer data; /* the input, or the token of an attach */
};

#define auto_client_frame __attribute__((cleanup(client_frame_free)))

int client_frame_parse(struct bytes text, struct client_frame *frame, struct error *err);
void client_frame_free(struct client_frame *frame);
