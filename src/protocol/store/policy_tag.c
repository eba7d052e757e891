#include "protocol/store/policy_tag.h"

const char *policy_tag(struct opaque policy, struct arena *arena)
{
    auto_buffer struct buffer text = {0};
    char digest[DIGEST_SIZE];

    if (policy.json)
        message_encode(opaque_message(&policy), ENCODE_CANONICAL, &text);
    digest_of(bytes_of_text(buffer_text(&text)), digest);
    return arena_format(arena, "\"%s\"", digest);
}
