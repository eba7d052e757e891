/* SPACE's network_policy, checked and put in order: the narrowest hosts first, and a deny ahead of
 * an equal allow. Ranges lead, so that a denied range also stops the names that resolve into it. */
#include "lib/policy/credential_rules.h"
#include "lib/policy/destination.h"
#include "lib/policy/policy.h"
#include "lib/policy/rules.h"

#define SLOWEST_RATE KIB

static int add_rule(struct rules *rules, enum rule_action action, const json_t *destination,
                    const char *path, struct error *err)
{
    rules->list = alloc_resize(rules->list, rules->count + 1, sizeof(*rules->list));
    struct rule *rule = &rules->list[rules->count++];

    *rule = (struct rule){.action = action};
    if (destination_read(destination, path, &rule->scope, err) < 0)
        return error_pass(err);
    if (action == RULE_EXEMPT && scope_is_for_requests(&rule->scope))
        return error_say(err, EINVAL, "%s must have no methods or path, which TLS hides", path);
    /* Only the keeper learns a name's address, and only the gateway sees requests. */
    if (action == RULE_DENY && rule->scope.hosts.kind == HOSTS_RANGE &&
        scope_is_for_requests(&rule->scope))
        return error_say(err, EINVAL,
                         "%s can deny methods or a path by name, but an address only whole", path);
    return 0;
}

static int add_profile(struct rules *rules, enum rule_action action, const json_t *destination,
                       const char *path, struct error *err)
{
    const char *name = json_get_text(destination, "profile", NULL);
    auto_free char *field = text_format("%s.profile", path);

    if (!profile_destinations(name) || json_object_size(destination) > 1)
        return profile_refuse(field, err);

    auto_free char *words = text_copy(profile_destinations(name));
    for (char *rest = words, *word; (word = strsep(&rest, " "));) {
        auto_json json_t *member = NULL;
        if (policy_parse_destination(word, &member, err) < 0 ||
            add_rule(rules, action, member, path, err) < 0)
            return error_pass(err);
        rules->list[rules->count - 1].label = text_format("@%s", name);
    }
    return 0;
}

static int read_list(const json_t *list, const char *field, enum rule_action action,
                     struct rules *rules, struct error *err)
{
    if (list && (!json_is_array(list) || json_array_size(list) > POLICY_DESTINATION_LIMIT))
        return error_say(err, EINVAL, "network_policy.%s must be a list of at most %d destinations",
                         field, POLICY_DESTINATION_LIMIT);
    for (size_t i = 0; i < json_array_size(list); i++) {
        auto_free char *path = text_format("network_policy.%s[%zu]", field, i);
        const json_t *destination = json_array_get(list, i);
        if ((json_object_get(destination, "profile") ? add_profile : add_rule)(
                rules, action, destination, path, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int add_limits(const json_t *limits, json_t *stored, struct error *err)
{
    static const char *const fields[] = {"connections", "bytes_per_second", "quiet_refusals", NULL};
    const json_t *connections = policy_member(limits, fields[0]),
                 *rate = policy_member(limits, fields[1]),
                 *quiet = policy_member(limits, fields[2]);

    if (!limits)
        return 0;
    if (policy_check_object(limits, "network_policy.limits", fields, err) < 0)
        return error_pass(err);
    if (connections && (json_integer_value(connections) < 1 ||
                        json_integer_value(connections) > POLICY_CONNECTION_LIMIT))
        return error_say(err, EINVAL, "network_policy.limits.connections must be from 1 to %d",
                         POLICY_CONNECTION_LIMIT);
    if (rate && json_integer_value(rate) < SLOWEST_RATE)
        return error_say(err, EINVAL,
                         "network_policy.limits.bytes_per_second must be 1024 or more");
    if (quiet && !json_is_boolean(quiet))
        return error_say(err, EINVAL, "network_policy.limits.quiet_refusals must be true or false");
    return json_array_append_new(stored, json_pack("{ss sO* sO* sO*}", "action", "limit", fields[0],
                                                   connections, fields[1], rate, fields[2], quiet));
}

static int check_outline(const json_t *policy, struct error *err)
{
    static const char *const policy_fields[] = {"version",
                                                "egress",
                                                "tls_interception",
                                                "tls_interception_exemptions",
                                                "network_credential_rules",
                                                "limits",
                                                NULL};
    static const char *const egress_fields[] = {"default_action", "allow", "deny", NULL};
    const json_t *version = policy_member(policy, "version");
    const json_t *egress = policy_member(policy, "egress");
    const char *fallback = json_get_text(egress, "default_action", "");

    if (policy_check_object(policy, "network_policy", policy_fields, err) < 0 ||
        policy_check_object(egress, "network_policy.egress", egress_fields, err) < 0)
        return error_pass(err);
    if (version && !text_equal(json_string_value(version), "v1"))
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

static void add_port(json_t *ports, int port)
{
    for (size_t i = 0; i < json_array_size(ports); i++) {
        if (port_from_json(json_array_get(ports, i)) == port)
            return;
    }
    json_array_append_new(ports, json_integer(port));
}

/* The ports denied for all of these hosts, or with NULL for any host. */
static json_t *denied_ports(const struct rules *rules, const struct hosts *hosts)
{
    json_t *ports = json_array();

    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->list[i];
        if (rule->action == RULE_DENY && rule->scope.port && !scope_is_for_requests(&rule->scope) &&
            (!hosts || hosts_include(&rule->scope.hosts, hosts)))
            add_port(ports, rule->scope.port);
    }
    return ports;
}

static json_t *store_rule(const struct rules *rules, const struct rule *rule)
{
    char hosts[HOSTS_TEXT_SIZE];

    hosts_format(&rule->scope.hosts, hosts);
    json_t *stored = json_pack("{ss ss so* ss* ss*}", "action",
                               rule->action == RULE_EXEMPT ? "exempt"
                               : rule_allows(rule)         ? "allow"
                                                           : "deny",
                               "to", hosts, "methods",
                               rule->scope.methods ? methods_to_json(rule->scope.methods) : NULL,
                               "path", rule->scope.path, "label", rule->label);
    if (rule->scope.port) {
        json_object_set_new(stored, "port", json_integer(rule->scope.port));
    } else if (rule_allows(rule)) {
        /* "example.com" stands ahead of a deny of "*:25", but says nothing about that port. */
        auto_json json_t *ports = denied_ports(rules, &rule->scope.hosts);
        if (json_array_size(ports))
            json_object_set(stored, "except_ports", ports);
    }
    return stored;
}

int policy_compile(const json_t *network_policy, json_t **ret_rules, struct error *err)
{
    const json_t *egress = policy_member(network_policy, "egress");
    auto_rules struct rules rules = {0};

    if (!network_policy || json_is_null(network_policy)) {
        *ret_rules = json_array();
        return 0;
    }
    if (check_outline(network_policy, err) < 0 ||
        read_list(policy_member(egress, "allow"), "egress.allow", RULE_ALLOW, &rules, err) < 0 ||
        read_list(policy_member(egress, "deny"), "egress.deny", RULE_DENY, &rules, err) < 0 ||
        read_list(policy_member(network_policy, "tls_interception_exemptions"),
                  "tls_interception_exemptions", RULE_EXEMPT, &rules, err) < 0)
        return error_pass(err);

    auto_json json_t *ports = denied_ports(&rules, NULL);
    if (json_array_size(ports) > POLICY_DENIED_PORT_LIMIT)
        return error_say(err, EINVAL,
                         "network_policy.egress.deny names more than %d ports; allow the ports "
                         "that you need instead",
                         POLICY_DENIED_PORT_LIMIT);

    if (rules.count)
        qsort(rules.list, rules.count, sizeof(*rules.list), narrowest_first);
    auto_json json_t *stored = json_array();
    for (size_t i = 0; i < rules.count; i++)
        json_array_append_new(stored, store_rule(&rules, &rules.list[i]));
    if (text_equal(json_get_text(egress, "default_action", ""), "allow"))
        json_array_append_new(stored, json_pack("{ssss}", "action", "allow", "to", "*"));
    if (credential_rules_compile(network_policy, stored, err) < 0 ||
        add_limits(policy_member(network_policy, "limits"), stored, err) < 0)
        return error_pass(err);
    *ret_rules = take_pointer(stored);
    return 0;
}
