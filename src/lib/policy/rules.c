#include "lib/policy/rules.h"

#include <stdio.h>

static bool load_rule(const struct stored_rule *stored, struct rule *ret)
{
    *ret = (struct rule){stored->action,       {.port = stored->port, .path = stored->path},
                         stored->except_ports, stored->label,
                         stored->header,       stored->value,
                         stored->secret};
    FOR_EACH (port, stored->except_ports) {
        if (!is_port(*port))
            return false;
    }
    return !stored->unreadable.json && (!stored->path || path_is_pattern(stored->path)) &&
           (stored->action != RULE_INJECT || (stored->header && stored->label)) &&
           methods_from_list(stored->methods, &ret->scope.methods) && stored->to &&
           hosts_parse(stored->to, &ret->scope.hosts);
}

int rules_load(struct rule_list stored, struct rules *ret, struct error *err)
{
    struct rules rules = {0};
    struct rule_list own = rule_list_clone(&stored, &rules.arena);

    rules.items = arena_alloc(&rules.arena, own.count * sizeof(*rules.items));
    for (size_t i = 0; i < own.count; i++) {
        if (own.items[i].action == RULE_LIMIT) {
            rules.limits = own.items[i].limits;
        } else if (!load_rule(&own.items[i], &rules.items[rules.count++])) {
            rules_free(&rules);
            return error_say(err, EINVAL, "network rule %zu is damaged, or from a newer berth", i);
        }
    }
    *ret = rules;
    return 0;
}

void rules_free(struct rules *rules)
{
    arena_free(&rules->arena);
    *rules = (struct rules){0};
}

static bool applies(const struct rule *rule, struct target target)
{
    FOR_EACH (port, rule->except_ports) {
        if (*port == target.port)
            return false;
    }
    return rule->action == RULE_ALLOW
               ? scope_surely_holds(&rule->scope, target)
               : rule->action == RULE_DENY && scope_may_hold(&rule->scope, target);
}

const struct rule *rules_match(const struct rules *rules, struct target target)
{
    for (size_t i = 0; i < rules->count; i++) {
        if (!scope_is_for_requests(&rules->items[i].scope) && applies(&rules->items[i], target))
            return &rules->items[i];
    }
    return NULL;
}

/* The first deny that applies and that the allow, which may be NULL, does not beat. Denies with
 * methods or a path are ignored unless the target is a request. */
static const struct rule *find_obstacle(const struct rules *rules, struct target target,
                                        const struct rule *allow)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *deny = &rules->items[i];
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
        const struct rule *rule = &rules->items[i];
        if (rule_allows(rule) && scope_is_for_requests(&rule->scope) && applies(rule, target) &&
            !find_obstacle(rules, target, rule))
            return rule;
    }
    return obstacle ? obstacle : whole;
}

const struct rule *rules_allow_lookup(const struct rules *rules, const char *name)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->items[i];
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
        const struct rule *rule = &rules->items[i];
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
    (void)snprintf(ret, RULE_LABEL_SIZE, "%s %s", rule_action_name(rule->action),
                   rule->label ? rule->label : scope);
}
