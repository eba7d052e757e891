#include "protocol/api/ids.h"

const char *prefixed_id(struct arena *arena, const char *prefix, const char *uuid)
{
    return uuid && *uuid ? arena_format(arena, "%s%s", prefix, uuid) : NULL;
}

bool prefixed_id_parse(struct bytes text, const char *prefix, struct uuid *ret)
{
    auto_free char *id = bytes_to_text(text);

    return text_starts_with(id, prefix) && uuid_parse(id + strlen(prefix), ret);
}
