/* engines/NAME/sources.json: the host's files from which a VMM's copy was made. */
#pragma once

#include "protocol/codec/codec.h"

struct engine_source {
    const char *path;
    const char *stamp; /* changes whenever the file does */
};

struct engine_source_list {
    LIST_MEMBERS(struct engine_source);
};

struct engine_sources {
    const char *recipe, *version;
    struct engine_source_list sources;
};

MESSAGE(engine_source);
MESSAGE(engine_sources);
