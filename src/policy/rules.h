/* Compiled rules (policy/policy.h), loaded for matching. Decisions are in policy/access.h. */
#pragma once

#include "policy/scope.h"

#define RULE_LABEL_SIZE (SCOPE_TEXT_SIZE + 32)
#define RULE_TEXT_SIZE (RULE_LABEL_SIZE + 64)

struct rule {
    bool allow;
    struct hosts hosts;
    int port; /* 0 for any */
    uint16_t *except_ports;
    size_t except_count;
};

/* {0} is closed. */
struct rules {
    struct rule *list;
    size_t count;
};

#define auto_rules __attribute__((cleanup(rules_free)))

int rules_load(const json_t *stored, struct rules *ret, struct error *err);
void rules_free(struct rules *rules);

/* The first rule that matches, or NULL. A range in an allow matches only a literal address; in a
 * deny it matches a resolved one too. */
const struct rule *rules_match(const struct rules *rules, struct target target);
/* Whether any port of this name is allowed. */
bool rules_allow_lookup(const struct rules *rules, const char *name);

static inline bool rule_allows(const struct rule *rule)
{
    return rule && rule->allow;
}

/* Why a target that matched this deny, or no rule, is refused. */
void rule_explain_refusal(const struct rule *rule, char ret[RULE_TEXT_SIZE]);

/* 1 to 65535, or 0 if the value is no port. */
int port_from_json(const json_t *value);
/* The first key of object that is not in known, which ends with NULL; or NULL. */
const char *unknown_field(const json_t *object, const char *const known[]);
