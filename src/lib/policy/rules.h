/* Compiled rules, loaded for matching. lib/policy/access.h makes the decisions. */
#pragma once

#include "lib/policy/scope.h"
#include "protocol/policy/rules.h"

#define RULE_LABEL_SIZE (SCOPE_TEXT_SIZE + 32)
#define RULE_TEXT_SIZE (RULE_LABEL_SIZE + 64)

struct rule {
    enum rule_action action;
    struct scope scope;
    struct integer_list except_ports;
    const char *label;                   /* a profile, or a credential rule's id; or NULL */
    const char *header, *value, *secret; /* of RULE_INJECT */
};

/* {0} denies everything. */
struct rules {
    LIST_MEMBERS(struct rule);
    struct network_limits limits;
    struct arena arena;
};

#define auto_rules __attribute__((cleanup(rules_free)))

/* The result borrows nothing from stored. */
int rules_load(struct rule_list stored, struct rules *ret, struct error *err);
void rules_free(struct rules *rules);

/* The first allow or deny for whole connections that matches, or NULL. */
const struct rule *rules_match(const struct rules *rules, struct target target);
/* The rule that decides, with those for requests too; or NULL. A connection is allowed if any
 * request on it could be. */
const struct rule *rules_decide(const struct rules *rules, struct target target);
/* The allow for some port of this name, or NULL. */
const struct rule *rules_allow_lookup(const struct rules *rules, const char *name);
/* Whether the requests on an allowed connection can differ in their verdicts. */
bool rules_judge_requests(const struct rules *rules, struct target target);

static inline bool rule_allows(const struct rule *rule)
{
    return rule && rule->action == RULE_ALLOW;
}

/* Such as "deny *:25" or "allow @pypi". */
void rule_format(const struct rule *rule, char ret[RULE_LABEL_SIZE]);
