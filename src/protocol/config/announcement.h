/* server.json, by which a client finds the server of its home. */
#pragma once

#include "protocol/codec/codec.h"

struct announcement {
    const char *url;
    int pid;
};

MESSAGE(announcement);
