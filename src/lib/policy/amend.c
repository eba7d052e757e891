/* Adds one destination to a policy, for `berth net allow` and `berth net deny`. */
#include "lib/policy/destination.h"
#include "lib/policy/policy.h"
#include "lib/policy/text.h"

static bool includes(const struct policy_destination *outer, const struct policy_destination *inner)
{
    struct scope wide = {0}, narrow = {0};
    struct error ignored;

    return destination_read(outer, "", &wide, &ignored) == 0 &&
           destination_read(inner, "", &narrow, &ignored) == 0 && scope_includes(&wide, &narrow);
}

/* A new deny removes every allow within it. A new allow removes only an equal deny, because the
 * narrower ones were made as exceptions. */
static bool is_overruled(const struct policy_destination *other,
                         struct policy_destination_list added, bool denies)
{
    FOR_EACH (part, added) {
        if (includes(part, other) && (denies || includes(other, part)))
            return true;
    }
    return false;
}

/* A profile that loses some of its destinations is replaced by the rest, at the end of the list. */
static void remove_overruled(struct policy_destination_list *list,
                             struct policy_destination_list added, bool denies, struct arena *arena)
{
    for (size_t i = list->count; i--;) {
        struct policy_destination_list parts = destination_expand(&list->items[i], arena);
        struct policy_destination_list kept = {0};

        FOR_EACH (part, parts) {
            if (!is_overruled(part, added, denies))
                LIST_ADD(arena, &kept, *part);
        }
        if (kept.count == parts.count)
            continue;
        memmove(&list->items[i], &list->items[i + 1], (--list->count - i) * sizeof(*list->items));
        FOR_EACH (part, kept)
            LIST_ADD(arena, list, *part);
    }
}

void policy_amend(struct network_policy *policy, enum rule_action action,
                  const struct policy_destination *destination, struct arena *arena)
{
    bool denies = action == RULE_DENY;
    struct policy_destination_list *list = denies ? &policy->egress.deny : &policy->egress.allow;

    remove_overruled(denies ? &policy->egress.allow : &policy->egress.deny,
                     destination_expand(destination, arena), denies, arena);
    FOR_EACH (present, *list) {
        if (message_equal(policy_destination_message(present),
                          policy_destination_message(destination)))
            return;
    }
    LIST_ADD(arena, list, *destination);
}
