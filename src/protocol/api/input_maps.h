/* The members of a request that map names to values, with the limits that every dialect shares. */
#pragma once

#include "protocol/api/input_json.h"

struct map_limits {
    size_t count;
    size_t value_bytes;
    size_t total_bytes;
};

json_t *input_map(struct input *input, const char *field, struct map_limits limits);
json_t *input_env(struct input *input, const char *field, bool identifiers_only);
json_t *input_metadata(struct input *input);
