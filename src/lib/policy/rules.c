#include "lib/policy/rules.h"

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

static const char *const actions[] = {[RULE_DENY] = "deny",
                                      [RULE_ALLOW] = "allow",
                                      [RULE_INJECT] = "inject",
                                      [RULE_EXEMPT] = "exempt"};

static char *copy_member(const json_t *stored, const char *key)
{
    const char *text = json_get_text(stored, key, NULL);

    return text ? text_copy(text) : NULL;
}

static bool load_rule(const json_t *stored, struct rule *rule)
{
    static const char *const fields[] = {"action", "to",    "port",   "except_ports", "methods",
                                         "path",   "label", "header", "reference",    "secret",
                                         "sealed", "value", NULL};
    const json_t *port = json_object_get(stored, "port");
    const json_t *exceptions = json_object_get(stored, "except_ports");

    while (rule->action < COUNT_OF(actions) &&
           !text_equal(json_get_text(stored, "action", NULL), actions[rule->action]))
        rule->action++;
    rule->scope.port = port_from_json(port);
    rule->scope.path = copy_member(stored, "path");
    rule->label = copy_member(stored, "label");
    rule->header = copy_member(stored, "header");
    rule->secret = copy_member(stored, "secret");
    rule->value = copy_member(stored, "value");
    rule->except_count = json_array_size(exceptions);
    if (rule->except_count)
        rule->except_ports = alloc_resize(NULL, rule->except_count, sizeof(uint16_t));
    for (size_t i = 0; i < rule->except_count; i++) {
        rule->except_ports[i] = port_from_json(json_array_get(exceptions, i));
        if (!rule->except_ports[i])
            return false;
    }
    return rule->action < COUNT_OF(actions) && (!port || rule->scope.port) &&
           (!exceptions || json_is_array(exceptions)) && !unknown_field(stored, fields) &&
           (rule->scope.path ? path_is_pattern(rule->scope.path)
                             : !json_object_get(stored, "path")) &&
           (rule->action != RULE_INJECT || (rule->header && rule->label)) &&
           methods_from_json(json_object_get(stored, "methods"), &rule->scope.methods) &&
           hosts_parse(json_get_text(stored, "to", ""), &rule->scope.hosts);
}

int rules_load(const json_t *stored, struct rules *ret, struct error *err)
{
    struct rules rules = {0};

    if (stored && !json_is_array(stored) && !json_is_null(stored))
        return error_say(err, EINVAL, "the network rules are not a list");
    rules.list = alloc_zeroed((json_array_size(stored) + 1) * sizeof(*rules.list));
    for (size_t i = 0; i < json_array_size(stored); i++) {
        const json_t *entry = json_array_get(stored, i);

        if (text_equal(json_get_text(entry, "action", NULL), "limit")) {
            rules.max_connections = json_get_integer(entry, "connections", 0);
            rules.max_bytes_per_second = json_get_integer(entry, "bytes_per_second", 0);
            rules.has_quiet_refusals = json_get_flag(entry, "quiet_refusals", false);
        } else if (!load_rule(entry, &rules.list[rules.count++])) {
            rules_free(&rules);
            return error_say(err, EINVAL, "network rule %zu is damaged, or from a newer berth", i);
        }
    }
    *ret = rules;
    return 0;
}

void rules_free(struct rules *rules)
{
    for (struct rule *rule = rules->list; rule && rule < rules->list + rules->count; rule++) {
        free(rule->except_ports);
        free(rule->scope.path);
        free(rule->label);
        free(rule->header);
        free(rule->secret);
        free(rule->value);
    }
    free(rules->list);
    *rules = (struct rules){0};
}

static bool applies(const struct rule *rule, struct target target)
{
    for (size_t i = 0; i < rule->except_count; i++) {
        if (rule->except_ports[i] == target.port)
            return false;
    }
    return rule->action == RULE_ALLOW
               ? scope_surely_holds(&rule->scope, target)
               : rule->action == RULE_DENY && scope_may_hold(&rule->scope, target);
}

const struct rule *rules_match(const struct rules *rules, struct target target)
{
    for (size_t i = 0; i < rules->count; i++) {
        if (!scope_is_for_requests(&rules->list[i].scope) && applies(&rules->list[i], target))
            return &rules->list[i];
    }
    return NULL;
}

/* The first deny that applies and that the allow, which may be NULL, does not beat. Until there is
 * a request, the denies for requests have no say. */
static const struct rule *find_obstacle(const struct rules *rules, struct target target,
                                        const struct rule *allow)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *deny = &rules->list[i];
        bool for_requests = scope_is_for_requests(&deny->scope);

        if (deny->action == RULE_DENY && (for_requests ? target.method != NULL : allow != NULL) &&
            applies(deny, target) &&
            !(allow && scope_includes(&deny->scope, &allow->scope) &&
              !scope_includes(&allow->scope, &deny->scope)))
            return deny;
    }
    return NULL;
}

const struct rule *rules_decide(const struct rules *rules, struct target target)
{
    const struct rule *whole = rules_match(rules, target);
    const struct rule *obstacle = find_obstacle(rules, target, NULL);

    if (rule_allows(whole) && !obstacle)
        return whole;
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->list[i];
        if (rule_allows(rule) && scope_is_for_requests(&rule->scope) && applies(rule, target) &&
            !find_obstacle(rules, target, rule))
            return rule;
    }
    return obstacle ? obstacle : whole;
}

const struct rule *rules_allow_lookup(const struct rules *rules, const char *name)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->list[i];
        /* Port 0 stands for all the ports that no rule mentions. */
        struct target target = {.name = name, .port = rule->scope.port};
        if (rule_allows(rule) && applies(rule, target) && rule_allows(rules_decide(rules, target)))
            return rule;
    }
    return NULL;
}

bool rules_judge_requests(const struct rules *rules, struct target target)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->list[i];
        if (rule->action == RULE_DENY && scope_is_for_requests(&rule->scope) &&
            applies(rule, target))
            return true;
    }
    return !rule_allows(rules_match(rules, target));
}

void rule_format(const struct rule *rule, char ret[RULE_LABEL_SIZE])
{
    char scope[SCOPE_TEXT_SIZE];

    scope_format(&rule->scope, scope);
    (void)snprintf(ret, RULE_LABEL_SIZE, "%s %s", actions[rule->action],
                   rule->label ? rule->label : scope);
}
