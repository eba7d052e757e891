/* Compiled rules (lib/policy/policy.h), loaded for matching. Decisions are in lib/policy/access.h.
 */
#pragma once

#include "lib/policy/scope.h"
#include "protocol/policy/rules.h"

#define RULE_LABEL_SIZE (SCOPE_TEXT_SIZE + 32)
#define RULE_TEXT_SIZE (RULE_LABEL_SIZE + 64)

struct rule {
    enum rule_action action;
    struct scope scope;
    uint16_t *except_ports;
    size_t except_count;
    char *label;  /* a profile, or a credential rule's id; or NULL */
    char *header; /* these three of RULE_INJECT */
    char *value;
    char *secret;
};

/* {0} is closed. */
struct rules {
    struct rule *list;
    size_t count;
    int64_t max_connections; /* 0 for no limit of their own, as is the next */
    int64_t max_bytes_per_second;
    bool has_quiet_refusals; /* a refused connection is reset, and not told why */
};

#define auto_rules __attribute__((cleanup(rules_free)))

int rules_load(const json_t *stored, struct rules *ret, struct error *err);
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

/* 1 to 65535, or 0 if the value is no port. */
int port_from_json(const json_t *value);
/* The first key of object that is not in known, which ends with NULL; or NULL. */
const char *unknown_field(const json_t *object, const char *const known[]);
