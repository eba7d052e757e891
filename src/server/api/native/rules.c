#include "server/api/native/rules.h"

#include "lib/policy/policy.h"

int native_compile_policy(struct opaque policy, struct arena *arena, struct rule_list *ret,
                          struct error *err)
{
    struct error refusal;

    if (policy_compile(network_policy_of(policy, arena), arena, ret, &refusal) >= 0)
        return 0;
    return error_refuse(
        err, EINVAL, REASON_BAD_VALUE, "%s%s",
        text_starts_with(refusal.text, "network_policy") ? "" : "network_policy: ", refusal.text);
}
