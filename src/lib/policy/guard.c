#include "lib/policy/guard.h"

bool guard_resolve(const struct operator_settings *settings, const char *name, struct address *ret)
{
    const char *pinned = text_map_get(settings->resolve, name);

    return pinned && address_parse(pinned, ret);
}

static bool is_pinned(const struct operator_settings *settings, struct target target)
{
    struct address pinned;

    return target.name && guard_resolve(settings, target.name, &pinned) &&
           memcmp(&pinned, target.address, sizeof(pinned)) == 0;
}

bool guard_is_opened(struct text_list ranges, const struct address *address, bool is_own)
{
    FOR_EACH (text, ranges) {
        struct range range;
        if (range_parse(*text, &range) && range_contains(&range, address) &&
            (!is_own || range.prefix == 128))
            return true;
    }
    return false;
}

int guard_check(const struct access *access, const struct operator_settings *settings,
                struct target target, bool is_own, struct error *err)
{
    struct verdict verdict = access_judge(access, target);
    char text[ADDRESS_TEXT_SIZE];

    if (!verdict.allowed)
        return error_say(err, EACCES, "%s", verdict.why);
    if (is_pinned(settings, target) || (!is_own && address_is_public(target.address)))
        return 0;

    address_format(target.address, text);
    if (!guard_is_opened(settings->open_ranges, target.address, is_own))
        return error_say(err, EACCES, "%s is %s, and the operator has not opened it", text,
                         is_own ? "the host's own address" : "not a public address");
    if (verdict.by_star)
        return error_say(err, EACCES, "'*' does not cover %s; allow it by name or address", text);
    return 0;
}
