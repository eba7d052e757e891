/* Checks a network policy and puts its rules in order: the narrowest hosts first, and a deny ahead
 * of an equal allow. Ranges lead, so that a denied range also stops the names that resolve into it.
 */
#include "lib/policy/credential_rules.h"
#include "lib/policy/destination.h"
#include "lib/policy/policy.h"
#include "lib/policy/rules.h"
#include "lib/policy/text.h"

#define SLOWEST_RATE KIB

static int add_rule(struct rules *rules, struct rule rule,
                    const struct policy_destination *destination, const char *path,
                    struct error *err)
{
    if (destination_read(destination, path, &rule.scope, err) < 0)
        return error_pass(err);
    if (rule.action == RULE_EXEMPT && scope_is_for_requests(&rule.scope))
        return error_say(err, EINVAL, "%s must have no methods or path, which TLS hides", path);
    /* Only the keeper learns a name's address, and only the gateway sees requests. */
    if (rule.action == RULE_DENY && rule.scope.hosts.kind == HOSTS_RANGE &&
        scope_is_for_requests(&rule.scope))
        return error_say(err, EINVAL,
                         "%s can deny methods or a path by name, but an address only whole", path);
    LIST_ADD(&rules->arena, rules, rule);
    return 0;
}

static int add_destination(struct rules *rules, enum rule_action action,
                           const struct policy_destination *destination, const char *path,
                           struct error *err)
{
    struct rule rule = {.action = action};

    if (destination->profile && !profile_destinations(destination->profile))
        return profile_refuse(arena_format(&rules->arena, "%s.profile", path), err);
    if (destination->profile)
        rule.label = arena_format(&rules->arena, "@%s", destination->profile);

    struct policy_destination_list parts = destination_expand(destination, &rules->arena);
    FOR_EACH (part, parts) {
        if (add_rule(rules, rule, part, path, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int read_list(struct policy_destination_list list, const char *field,
                     enum rule_action action, struct rules *rules, struct error *err)
{
    if (list.is_faulty || list.count > POLICY_DESTINATION_LIMIT)
        return error_say(err, EINVAL, "network_policy.%s must be a list of at most %d destinations",
                         field, POLICY_DESTINATION_LIMIT);
    for (size_t i = 0; i < list.count; i++) {
        auto_free char *path = text_format("network_policy.%s[%zu]", field, i);

        if (add_destination(rules, action, &list.items[i], path, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int add_limits(const struct network_policy *policy, struct arena *arena,
                      struct rule_list *stored, struct error *err)
{
    struct network_limits limits = policy->limits;

    if (refuse_fault("network_policy.limits", policy->limits_fault, err) < 0)
        return error_pass(err);
    if (limits.connections < 0 || limits.connections > POLICY_CONNECTION_LIMIT)
        return error_say(err, EINVAL, "network_policy.limits.connections must be from 1 to %d",
                         POLICY_CONNECTION_LIMIT);
    if (limits.bytes_per_second && limits.bytes_per_second < SLOWEST_RATE)
        return error_say(err, EINVAL,
                         "network_policy.limits.bytes_per_second must be 1024 or more");
    if (policy->has_faulty_quiet_refusals)
        return error_say(err, EINVAL, "network_policy.limits.quiet_refusals must be true or false");
    if (policy->has_limits || limits.connections || limits.bytes_per_second ||
        limits.quiet_refusals.is_set)
        LIST_ADD(arena, stored, (struct stored_rule){RULE_LIMIT, .limits = limits});
    return 0;
}

static int check_outline(const struct network_policy *policy, struct error *err)
{
    const char *fallback = policy->egress.default_action;

    if (refuse_fault("network_policy", policy->fault, err) < 0 ||
        refuse_fault("network_policy.egress", policy->egress.fault, err) < 0)
        return error_pass(err);
    if (policy->version && !text_equal(policy->version, "v1"))
        return error_say(err, EINVAL, "network_policy.version must be \"v1\"");
    if (!text_equal(fallback, "allow") && !text_equal(fallback, "deny"))
        return error_say(err, EINVAL,
                         "network_policy.egress.default_action must be \"allow\" or \"deny\"");
    return 0;
}

static int narrowness(const struct rule *rule)
{
    const struct hosts *hosts = &rule->scope.hosts;
    int depth = hosts->kind == HOSTS_RANGE ? hosts->range.prefix : (int)strlen(hosts->name);

    return ((int)hosts->kind * 256 + depth) * 4 + (rule->scope.port ? 2 : 0) + !rule_allows(rule);
}

static int narrowest_first(const void *a, const void *b)
{
    return narrowness(b) - narrowness(a);
}

static bool has_port(struct integer_list ports, int wanted)
{
    FOR_EACH (port, ports) {
        if (*port == wanted)
            return true;
    }
    return false;
}

/* The ports denied for all of these hosts, or with NULL for any host. */
static struct integer_list denied_ports(const struct rules *rules, const struct hosts *hosts,
                                        struct arena *arena)
{
    struct integer_list ports = {0};

    FOR_EACH (rule, *rules) {
        if (rule->action == RULE_DENY && rule->scope.port && !scope_is_for_requests(&rule->scope) &&
            (!hosts || hosts_include(&rule->scope.hosts, hosts)) &&
            !has_port(ports, rule->scope.port))
            LIST_ADD(arena, &ports, rule->scope.port);
    }
    return ports;
}

static struct stored_rule store_rule(const struct rules *rules, const struct rule *rule,
                                     struct arena *arena)
{
    char hosts[HOSTS_TEXT_SIZE];

    hosts_format(&rule->scope.hosts, hosts);

    struct stored_rule stored = {.action = rule->action,
                                 .to = arena_text(arena, hosts),
                                 .methods = methods_to_list(rule->scope.methods, arena),
                                 .path = arena_text(arena, rule->scope.path),
                                 .label = arena_text(arena, rule->label),
                                 .port = rule->scope.port};
    /* "example.com" stands ahead of a deny of "*:25", but says nothing about that port. */
    if (!rule->scope.port && rule_allows(rule))
        stored.except_ports = denied_ports(rules, &rule->scope.hosts, arena);
    return stored;
}

int policy_compile(const struct network_policy *policy, struct arena *arena, struct rule_list *ret,
                   struct error *err)
{
    /* Its items are not NULL even if it stays empty, since no rules differs from no change. */
    struct rule_list stored = {arena_alloc(arena, 0)};
    auto_rules struct rules rules = {0};

    if (!policy) {
        *ret = stored;
        return 0;
    }
    if (check_outline(policy, err) < 0 ||
        read_list(policy->egress.allow, "egress.allow", RULE_ALLOW, &rules, err) < 0 ||
        read_list(policy->egress.deny, "egress.deny", RULE_DENY, &rules, err) < 0 ||
        read_list(policy->exemptions, "tls_interception_exemptions", RULE_EXEMPT, &rules, err) < 0)
        return error_pass(err);
    if (denied_ports(&rules, NULL, &rules.arena).count > POLICY_DENIED_PORT_LIMIT)
        return error_say(err, EINVAL,
                         "network_policy.egress.deny names more than %d ports; allow the ports "
                         "that you need instead",
                         POLICY_DENIED_PORT_LIMIT);

    if (rules.count)
        qsort(rules.items, rules.count, sizeof(*rules.items), narrowest_first);
    FOR_EACH (rule, rules)
        LIST_ADD(arena, &stored, store_rule(&rules, rule, arena));
    if (text_equal(policy->egress.default_action, "allow"))
        LIST_ADD(arena, &stored, (struct stored_rule){RULE_ALLOW, "*"});
    if (credential_rules_compile(policy, arena, &stored, err) < 0 ||
        add_limits(policy, arena, &stored, err) < 0)
        return error_pass(err);
    *ret = stored;
    return 0;
}
