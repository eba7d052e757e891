#include "policy/rules.h"

int port_from_json(const json_t *value)
{
    json_int_t port = json_integer_value(value);

    return port > 0 && port <= UINT16_MAX ? (int)port : 0;
}

const char *unknown_field(const json_t *object, const char *const known[])
{
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)object, key, value) {
        size_t i = 0;
        while (known[i] && !text_equal(known[i], key))
            i++;
        if (!known[i])
            return key;
    }
    return NULL;
}

static bool load_rule(const json_t *stored, struct rule *rule)
{
    static const char *const fields[] = {"action", "to", "port", "except_ports", NULL};
    const char *action = json_get_text(stored, "action", "");
    const json_t *port = json_object_get(stored, "port");
    const json_t *exceptions = json_object_get(stored, "except_ports");

    rule->allow = text_equal(action, "allow");
    rule->port = port_from_json(port);
    rule->except_count = json_array_size(exceptions);
    if (rule->except_count)
        rule->except_ports = alloc_resize(NULL, rule->except_count, sizeof(uint16_t));
    for (size_t i = 0; i < rule->except_count; i++) {
        rule->except_ports[i] = port_from_json(json_array_get(exceptions, i));
        if (!rule->except_ports[i])
            return false;
    }
    return (rule->allow || text_equal(action, "deny")) && (!port || rule->port) &&
           (!exceptions || json_is_array(exceptions)) && !unknown_field(stored, fields) &&
           hosts_parse(json_get_text(stored, "to", ""), &rule->hosts);
}

int rules_load(const json_t *stored, struct rules *ret, struct error *err)
{
    struct rules rules = {.count = json_array_size(stored)};

    if (stored && !json_is_array(stored) && !json_is_null(stored))
        return error_say(err, EINVAL, "the network rules are not a list");
    rules.list = alloc_zeroed((rules.count + 1) * sizeof(*rules.list));
    for (size_t i = 0; i < rules.count; i++) {
        if (!load_rule(json_array_get(stored, i), &rules.list[i])) {
            rules_free(&rules);
            return error_say(err, EINVAL, "network rule %zu is damaged, or from a newer berth", i);
        }
    }
    *ret = rules;
    return 0;
}

void rules_free(struct rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        free(rules->list[i].except_ports);
    free(rules->list);
    *rules = (struct rules){0};
}

static bool has_port(const struct rule *rule, int port)
{
    for (size_t i = 0; i < rule->except_count; i++) {
        if (rule->except_ports[i] == port)
            return false;
    }
    return !rule->port || rule->port == port;
}

static bool has_host(const struct rule *rule, struct target target)
{
    if (rule->hosts.kind == HOSTS_RANGE)
        return target.address && !(rule->allow && target.name) &&
               range_contains(&rule->hosts.range, target.address);
    return target.name ? hosts_have_name(&rule->hosts, target.name) : rule->hosts.kind == HOSTS_ANY;
}

const struct rule *rules_match(const struct rules *rules, struct target target)
{
    for (size_t i = 0; i < rules->count; i++) {
        if (has_port(&rules->list[i], target.port) && has_host(&rules->list[i], target))
            return &rules->list[i];
    }
    return NULL;
}

bool rules_allow_lookup(const struct rules *rules, const char *name)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->list[i];
        /* Port 0 stands for all the ports that no rule mentions. */
        struct target target = {.name = name, .port = rule->port};
        if (rule->allow && has_host(rule, target) && rule_allows(rules_match(rules, target)))
            return true;
    }
    return false;
}

void rule_explain_refusal(const struct rule *rule, char ret[RULE_TEXT_SIZE])
{
    char hosts[HOSTS_TEXT_SIZE];

    if (!rule) {
        text_set(ret, RULE_TEXT_SIZE, "no rule allows it");
        return;
    }
    hosts_format(&rule->hosts, hosts);
    if (rule->port)
        (void)snprintf(ret, RULE_TEXT_SIZE, "a rule denies %s:%d", hosts, rule->port);
    else
        (void)snprintf(ret, RULE_TEXT_SIZE, "a rule denies %s", hosts);
}
