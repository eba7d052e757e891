/* SPACE's network_policy, checked and put in order: the narrowest hosts first, and a deny ahead of
 * an equal allow. Ranges lead, so that a denied range also stops the names that resolve into it. */
#include "policy/policy.h"
#include "policy/rules.h"

static int check_object(const json_t *value, const char *path, const char *const fields[],
                        struct error *err)
{
    const char *unknown = unknown_field(value, fields);

    if (!json_is_object(value))
        return error_say(err, EINVAL, "%s must be an object", path);
    if (unknown)
        return error_say(err, EINVAL, "%s.%s is not a known field", path, unknown);
    return 0;
}

/* Generated clients write null for what was left out. */
static const json_t *member(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    return json_is_null(value) ? NULL : value;
}

static int read_hosts(const char *field, const json_t *value, const char *path, struct hosts *ret,
                      struct error *err)
{
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    bool fits = strlen(text) == json_string_length(value) && hosts_parse(text, ret);
    const char *wanted;

    if (text_equal(field, "ip")) {
        fits = fits && ret->kind == HOSTS_RANGE && !strchr(text, '/');
        wanted = "an IP address, such as 192.0.2.1";
    } else if (text_equal(field, "cidr")) {
        fits = fits && ret->kind == HOSTS_RANGE && strchr(text, '/');
        wanted = "a range, such as 192.0.2.0/24";
    } else if (text_equal(field, "domain")) {
        fits = fits && ret->kind == HOSTS_NAME;
        wanted = "a host name in ASCII, such as example.com";
    } else {
        fits = fits && (ret->kind == HOSTS_BENEATH || ret->kind == HOSTS_ANY);
        wanted = "\"*\" or a pattern such as *.example.com";
    }
    return fits ? 0 : error_say(err, EINVAL, "%s.%s must be %s", path, field, wanted);
}

static int read_destination(const json_t *destination, const char *path, struct rule *rule,
                            struct error *err)
{
    static const char *const fields[] = {"port", "ip", "cidr", "domain", "wildcard_domain", NULL};
    const json_t *port = member(destination, "port");
    int found = 0;

    if (check_object(destination, path, fields, err) < 0)
        return error_pass(err);
    rule->port = port_from_json(port);
    if (port && !rule->port)
        return error_say(err, EINVAL, "%s.port must be a whole number from 1 to 65535", path);
    for (const char *const *field = fields + 1; *field; field++) {
        const json_t *value = member(destination, *field);
        if (value && read_hosts(*field, value, path, &rule->hosts, err) < 0)
            return error_pass(err);
        found += value != NULL;
    }
    if (found != 1)
        return error_say(err, EINVAL,
                         "%s must have exactly one of ip, cidr, domain and wildcard_domain", path);
    return 0;
}

static int read_list(const json_t *egress, const char *action, struct rules *rules,
                     struct error *err)
{
    const json_t *list = member(egress, action);
    size_t count = json_array_size(list);

    if (list && (!json_is_array(list) || count > POLICY_DESTINATION_LIMIT))
        return error_say(err, EINVAL,
                         "network_policy.egress.%s must be a list of at most %d destinations",
                         action, POLICY_DESTINATION_LIMIT);
    rules->list = alloc_resize(rules->list, rules->count + count + 1, sizeof(*rules->list));
    for (size_t i = 0; i < count; i++) {
        auto_free char *path = text_format("network_policy.egress.%s[%zu]", action, i);
        struct rule *rule = &rules->list[rules->count++];
        *rule = (struct rule){.allow = text_equal(action, "allow")};
        if (read_destination(json_array_get(list, i), path, rule, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static int refuse_interception(const json_t *policy, struct error *err)
{
    static const char *const lists[] = {"tls_interception_exemptions", "network_credential_rules"};
    const json_t *interception = member(policy, "tls_interception");

    if (interception && !text_equal(json_string_value(interception), "off"))
        return error_say(err, EINVAL,
                         "network_policy.tls_interception must be \"off\": opening TLS is not "
                         "supported");
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const json_t *list = member(policy, lists[i]);
        if (list && (!json_is_array(list) || json_array_size(list)))
            return error_say(err, EINVAL, "network_policy.%s is not supported; leave it out",
                             lists[i]);
    }
    return 0;
}

static int check_outline(const json_t *policy, struct error *err)
{
    static const char *const policy_fields[] = {"version",
                                                "egress",
                                                "tls_interception",
                                                "tls_interception_exemptions",
                                                "network_credential_rules",
                                                NULL};
    static const char *const egress_fields[] = {"default_action", "allow", "deny", NULL};
    const json_t *version = member(policy, "version");
    const json_t *egress = member(policy, "egress");
    const char *fallback = json_get_text(egress, "default_action", "");

    if (check_object(policy, "network_policy", policy_fields, err) < 0 ||
        check_object(egress, "network_policy.egress", egress_fields, err) < 0)
        return error_pass(err);
    if (version && !text_equal(json_string_value(version), "v1"))
        return error_say(err, EINVAL, "network_policy.version must be \"v1\"");
    if (!text_equal(fallback, "allow") && !text_equal(fallback, "deny"))
        return error_say(err, EINVAL,
                         "network_policy.egress.default_action must be \"allow\" or \"deny\"");
    return refuse_interception(policy, err);
}

static int narrowness(const struct rule *rule)
{
    const struct hosts *hosts = &rule->hosts;
    int depth = hosts->kind == HOSTS_RANGE ? hosts->range.prefix : (int)strlen(hosts->name);

    return ((int)hosts->kind * 256 + depth) * 4 + (rule->port ? 2 : 0) + !rule->allow;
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
        if (!rule->allow && rule->port && (!hosts || hosts_include(&rule->hosts, hosts)))
            add_port(ports, rule->port);
    }
    return ports;
}

static json_t *store_rule(const struct rules *rules, const struct rule *rule)
{
    char hosts[HOSTS_TEXT_SIZE];

    hosts_format(&rule->hosts, hosts);
    json_t *stored = json_pack("{ssss}", "action", rule->allow ? "allow" : "deny", "to", hosts);
    if (rule->port) {
        json_object_set_new(stored, "port", json_integer(rule->port));
    } else if (rule->allow) {
        /* "example.com" stands ahead of a deny of "*:25", but says nothing about that port. */
        auto_json json_t *ports = denied_ports(rules, &rule->hosts);
        if (json_array_size(ports))
            json_object_set(stored, "except_ports", ports);
    }
    return stored;
}

int policy_compile(const json_t *network_policy, json_t **ret_rules, struct error *err)
{
    const json_t *egress = member(network_policy, "egress");
    auto_rules struct rules rules = {0};

    if (!network_policy || json_is_null(network_policy)) {
        *ret_rules = json_array();
        return 0;
    }
    if (check_outline(network_policy, err) < 0 || read_list(egress, "allow", &rules, err) < 0 ||
        read_list(egress, "deny", &rules, err) < 0)
        return error_pass(err);

    auto_json json_t *ports = denied_ports(&rules, NULL);
    if (json_array_size(ports) > POLICY_DENIED_PORT_LIMIT)
        return error_say(err, EINVAL,
                         "network_policy.egress.deny names more than %d ports; allow the ports "
                         "that you need instead",
                         POLICY_DENIED_PORT_LIMIT);

    qsort(rules.list, rules.count, sizeof(*rules.list), narrowest_first);
    json_t *stored = json_array();
    for (size_t i = 0; i < rules.count; i++)
        json_array_append_new(stored, store_rule(&rules, &rules.list[i]));
    if (text_equal(json_get_text(egress, "default_action", ""), "allow"))
        json_array_append_new(stored, json_pack("{ssss}", "action", "allow", "to", "*"));
    *ret_rules = stored;
    return 0;
}
