/* Where the bucket is. A node stores this, to notice when the setting has changed. */
#pragma once

#include "protocol/codec/codec.h"

struct bucket_url {
    const char *scheme;    /* "http" or "https" */
    const char *authority; /* HOST[:PORT] */
    const char *name;
    const char *prefix; /* of every key; it is empty or ends with a slash */
};

MESSAGE(bucket_url);
