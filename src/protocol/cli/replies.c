#include "protocol/cli/replies.h"

#include "protocol/codec/schema.h"

int object_or_list_decode(struct bytes text, struct arena *arena, struct message ret,
                          struct error *err)
{
    auto_json json_t *tree = NULL;

    if (json_parse(text, &tree, err) < 0)
        return error_pass(err);
    return message_from_json(tree, arena, ret, err);
}

/* Most routes list the details as pairs, and those of sessions use an object. */
static const char *read_detail(const json_t *details, const char *key, struct arena *arena)
{
    for (size_t i = 0; i < json_array_size(details); i++) {
        const json_t *pair = json_array_get(details, i);

        if (text_equal(json_get_text(pair, "key", NULL), key))
            return arena_text(arena, json_get_text(pair, "value", NULL));
    }
    return arena_text(arena, json_get_text(details, key, NULL));
}

struct error_view error_reply_read(struct bytes body, struct arena *arena)
{
    auto_json json_t *reply = NULL;
    struct error ignored;

    (void)json_parse(body, &reply, &ignored);

    const json_t *nested = json_object_get(reply, "error"), *error = nested ? nested : reply;
    const json_t *details = json_object_get(error, "details");
    return (struct error_view){.code = arena_text(arena, json_get_text(error, "code", "")),
                               .message = arena_text(arena, json_get_text(error, "message", NULL)),
                               .retryable = json_get_flag(error, "retryable", false),
                               .details = {.reason = read_detail(details, "reason", arena),
                                           .state = read_detail(details, "state", arena),
                                           .wake = read_detail(details, "wake", arena)}};
}
