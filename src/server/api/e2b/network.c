#include "server/api/e2b/network.h"

#include <strings.h>

#include "lib/policy/address.h"
#include "lib/policy/policy.h"
#include "lib/policy/secrets.h"
#include "protocol/e2b/secrets.h"
#include "server/api/e2b/secrets.h"
#include "server/control/resources/secrets.h"

#define EVERYTHING "0.0.0.0/0"
#define HEADER_VALUE_LIMIT 2048

static bool is_allowed_whole(struct text_list allowed, const struct range *denied)
{
    struct range range;

    FOR_EACH (text, allowed) {
        if (range_parse(*text, &range) && range.prefix <= denied->prefix &&
            range_contains(&range, &denied->first))
            return true;
    }
    return false;
}

/* In E2B an allow beats any deny, so a deny that an allow covers is left out. */
static int translate_egress(const struct e2b_egress *egress, struct arena *arena,
                            struct network_policy *policy, struct error *err)
{
    /* The stored policy has both lists, even if they are empty. */
    struct policy_destination_list allow = {arena_alloc(arena, 0)}, deny = allow;
    bool is_open = egress->has_internet, opens_all = false, has_names = false;
    struct error fault;
    struct range range;

    FOR_EACH (text, egress->allowed) {
        struct policy_destination *destination = LIST_ADD(arena, &allow, {0});

        if (policy_parse_destination(*text, arena, destination, &fault) < 0)
            return bad_value(err, "allowOut", "must list addresses, ranges and domains");
        opens_all |= text_equal(*text, EVERYTHING);
        has_names |= !range_parse(*text, &range);
    }
    FOR_EACH (text, egress->denied) {
        bool is_range = strchr(*text, '/') != NULL;

        if (!range_parse(*text, &range))
            return bad_value(err, "denyOut", "must list addresses and ranges");
        is_open &= !text_equal(*text, EVERYTHING);
        if (!is_allowed_whole(egress->allowed, &range))
            LIST_ADD(arena, &deny,
                     {.ip = is_range ? NULL : *text, .cidr = is_range ? *text : NULL});
    }
    if (has_names && is_open)
        return bad_value(err, "allowOut", "has domains, so denyOut must have " EVERYTHING);
    /* A closed policy needs no denies, and a denied range would stop the allowed names that resolve
     * into it. */
    if (!is_open)
        deny.count = 0;
    policy->egress.default_action = is_open || opens_all ? "allow" : "deny";
    policy->egress.allow = allow;
    policy->egress.deny = deny;
    return 0;
}

/* Respells E2B's quotes of secrets as berth's, and adds each secret's name to uses. */
static int translate_quotes(const char *value, struct buffer *into, struct arena *arena,
                            struct text_list *uses, struct error *err)
{
    for (const char *mark; (mark = strstr(value, "${e2b."));) {
        const char *name = mark + strlen(E2B_SECRET_MARK), *end = strchr(mark, '}');

        if (!text_starts_with(mark, E2B_SECRET_MARK) || !end)
            return bad_value(err, "rules", "may only quote " E2B_SECRET_MARK "NAME}");

        const char *stored = e2b_secret_name(bytes_of(name, end - name), arena);
        buffer_printf(into, "%.*s" QUOTE_MARK "%s}", (int)(mark - value), value, stored);
        LIST_ADD(arena, uses, stored);
        value = end + 1;
    }
    buffer_printf(into, "%s", value);
    return 0;
}

/* A header's value is often a credential, so it is sealed unless it is too short to be a secret. */
static int bind_header(struct api_request *request, const char *host, struct text_pair header,
                       struct header_binding_list *bindings, struct error *err)
{
    struct arena *arena = &request->arena;
    auto_buffer struct buffer translated = {0};

    if (!header.value || strlen(header.value) > HEADER_VALUE_LIMIT)
        return bad_value(err, "rules", "must give each header a string of up to %d bytes",
                         HEADER_VALUE_LIMIT);
    if (strlen(header.value) < SECRET_VALUE_MIN) {
        LIST_ADD(arena, bindings, {header.key, .value = header.value});
        return 0;
    }

    struct rule_secret *sealed = ARENA_NEW(arena, struct rule_secret);
    sealed->name = arena_format(arena, "HEADER_%s", uuid_short(uuid_new().text));
    sealed->uses.items = arena_alloc(arena, 0);
    if (translate_quotes(header.value, &translated, arena, &sealed->uses, err) < 0)
        return error_pass(err);

    struct secret_spec secret = {buffer_text(&translated),
                                 .description = {sealed->name, TEXT_LIST(host)}};
    if (control_seal(request->control, &request->caller, &secret, arena, &sealed->sealed, err) < 0)
        return error_pass(err);
    LIST_ADD(arena, bindings, {header.key, .sealed = sealed});
    return 0;
}

/* Rules are sorted by falling rank: exact hosts come first, and then the longest wildcard. */
static size_t rank_of(const char *host)
{
    return *host == '*' ? strlen(host) : SIZE_MAX;
}

/* room is how many more headers the policy may set. */
static int add_rule(struct api_request *request, const struct e2b_host_rule *given,
                    struct credential_rule_list *rules, size_t *room, struct error *err)
{
    static const char *methods[] = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"};
    const char *host = given->host;
    struct credential_rule rule = {host, .methods = {methods, COUNT_OF(methods)}};

    FOR_EACH (header, given->headers) {
        if (!(*room)--)
            return bad_value(err, "rules", "may set at most %d headers", POLICY_BINDING_LIMIT);
        if (bind_header(request, host, *header, &rule.bindings, err) < 0)
            return error_pass(err);
    }
    if (!rule.bindings.count)
        return 0;
    if (*host == '*')
        rule.destination.wildcard_host = host;
    else
        rule.destination.exact_host = host;

    struct credential_rule *place = LIST_ADD(&request->arena, rules, rule);
    for (; place > rules->items && rank_of(place[-1].rule_id) < rank_of(host); place--)
        *place = place[-1];
    *place = rule;
    return 0;
}

/* The first header that wide sets and narrow does not, or NULL. */
static const char *find_extra_header(struct text_map wide, struct text_map narrow)
{
    FOR_EACH (header, wide) {
        bool is_shared = false;

        FOR_EACH (other, narrow)
            is_shared |= strcasecmp(other->key, header->key) == 0;
        if (!is_shared)
            return header->key;
    }
    return NULL;
}

static bool is_beneath(const char *host, const char *wildcard)
{
    return *wildcard == '*' && strlen(host) >= strlen(wildcard) && !text_equal(host, wildcard) &&
           strcasecmp(host + strlen(host) - strlen(wildcard + 1), wildcard + 1) == 0;
}

/* In E2B only the narrowest rule applies. In a policy it is the narrowest for each header, which
 * would send a wildcard's credential to a host that was meant to go without. */
static int refuse_merging(const struct e2b_egress *egress, struct error *err)
{
    FOR_EACH (wide, egress->rules) {
        FOR_EACH (narrow, egress->rules) {
            const char *header = is_beneath(narrow->host, wide->host)
                                     ? find_extra_header(wide->headers, narrow->headers)
                                     : NULL;

            if (header)
                return bad_value(err, "rules",
                                 "would send the header %.128s of %.128s to %.128s too; set it "
                                 "there as well, or name each host in place of the wildcard",
                                 header, wide->host, narrow->host);
        }
    }
    return 0;
}

int e2b_compile_network(struct api_request *request, const struct e2b_egress *egress,
                        struct opaque *ret_policy, struct rule_list *ret_rules, struct error *err)
{
    struct network_policy policy = {
        .version = "v1", .limits.quiet_refusals = some_flag(true), .has_limits = true};
    size_t room = POLICY_BINDING_LIMIT;
    struct error fault;

    if (translate_egress(egress, &request->arena, &policy, err) < 0)
        return error_pass(err);
    FOR_EACH (rule, egress->rules) {
        if (add_rule(request, rule, &policy.credential_rules, &room, err) < 0)
            return error_pass(err);
    }
    if (refuse_merging(egress, err) < 0)
        return error_pass(err);
    if (policy.credential_rules.count)
        policy.tls_interception = "on";
    if (policy_compile(&policy, &request->arena, ret_rules, &fault) < 0)
        return bad_value(err, "network", "is of no use: %s", fault.text);
    *ret_policy = e2b_policy_text(&policy, &request->arena);
    return 0;
}

/* E2B has no word for a profile, so one is left out. */
static struct text_list view_destinations(struct policy_destination_list list, struct arena *arena)
{
    struct text_list texts = {0};

    FOR_EACH (to, list) {
        const char *const spellings[] = {to->ip, to->cidr, to->domain, to->wildcard_domain};

        for (size_t i = 0; i < COUNT_OF(spellings); i++) {
            if (spellings[i])
                LIST_ADD(arena, &texts, spellings[i]);
        }
    }
    return texts;
}

bool e2b_view_egress(struct opaque stored, struct arena *arena, struct e2b_network_view *view)
{
    const struct network_policy *policy = network_policy_of(stored, arena);
    bool is_open = policy && text_equal(policy->egress.default_action, "allow");

    if (policy) {
        view->allowed = view_destinations(policy->egress.allow, arena);
        view->denied = view_destinations(policy->egress.deny, arena);
    }
    if (!is_open)
        LIST_ADD(arena, &view->denied, EVERYTHING);
    return is_open;
}
