/* The calls on a node's cache of layers and build steps. docs/protocols.md describes them. */
#pragma once

#include "protocol/images/template_calls.h"

/* Each member but the project is a SHA-256 or NULL. They are text because a user's input is passed
 * on, and refused by the decoder. */
struct cache_request {
    const char *project;
    const char *layer; /* in a cache.put: the digest that the data must have */
    const char *step;  /* only in a cache.find, in place of a layer */
};

struct cache_presence {
    bool found;
};

/* The second reply of cache.put, which follows the data. */
struct stored_layer {
    struct digest layer;
};

struct cache_cleared {
    int64_t freed_bytes;
};

/* The request of project.forget and cache.hold, for which there is no default project. */
struct cache_owner {
    const char *project;
};

MESSAGE(cache_request);
MESSAGE(cache_presence);
MESSAGE(stored_layer);
MESSAGE(cache_cleared);
MESSAGE(cache_owner);

CALL_TYPES(CACHE_HOLD, cache_hold, cache_owner, empty);
CALL_TYPES(CACHE_FIND, cache_find, cache_request, cache_presence);
CALL_TYPES(CACHE_GET, cache_get, cache_request, empty);
CALL_TYPES(CACHE_PUT, cache_put, cache_request, empty);
CALL_TYPES(CACHE_CLEAR, cache_clear, empty, cache_cleared);
CALL_TYPES(PROJECT_FORGET, project_forget, cache_owner, empty);
