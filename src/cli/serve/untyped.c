/* UNTYPED: for commands/network.c, until it calls policy_tag_typed. */
#include "protocol/codec/json.h"
#include "protocol/store/policy_tag.h"

char *policy_tag(const json_t *policy);

char *policy_tag(const json_t *policy)
{
    auto_free char *text = json_dumps(policy, JSON_COMPACT);
    auto_arena struct arena arena = {0};

    return text_copy(policy_tag_typed((struct opaque){text}, &arena));
}
