#include "lib/policy/access.h"

#include <stdio.h>

#include "lib/policy/policy.h"
#include "lib/policy/secret_places.h"

int access_load(const struct sandbox_policy *policy, struct access *ret, struct error *err)
{
    struct access access = {.has_ceiling = policy->ceiling.items != NULL};

    if (rules_load(policy->rules, &access.rules, err) < 0 ||
        rules_load(policy->ceiling, &access.ceiling, err) < 0 ||
        secrets_load(policy->secrets, &access.secrets, err) < 0) {
        access_free(&access);
        return error_pass(err);
    }
    *ret = access;
    return 0;
}

void access_free(struct access *access)
{
    rules_free(&access->rules);
    rules_free(&access->ceiling);
    secrets_free(&access->secrets);
    access->has_ceiling = false;
}

static bool is_bound(const struct secret *secret, struct target target)
{
    for (size_t i = 0; i < secret->scopes.count; i++) {
        if (scope_surely_holds(&secret->scopes.items[i], target))
            return true;
    }
    return false;
}

/* An expired secret still allows its hosts, so that the guest learns why it is not used. */
static const struct secret *secret_allowing(const struct access *access, struct target target)
{
    for (size_t i = 0; i < access->secrets.count; i++) {
        if (access->secrets.list[i].attached && is_bound(&access->secrets.list[i], target))
            return &access->secrets.list[i];
    }
    return NULL;
}

static struct verdict verdict_of(const struct rule *rule)
{
    struct verdict verdict = {.allowed = rule_allows(rule)};

    if (rule) {
        rule_format(rule, verdict.rule);
        verdict.by_star = rule->scope.hosts.kind == HOSTS_ANY;
    }
    if (!verdict.allowed)
        (void)snprintf(verdict.why, sizeof(verdict.why),
                       rule ? "the rule \"%s\" forbids it" : "no rule allows it%s", verdict.rule);
    return verdict;
}

static struct verdict refusal_by_ceiling(const struct rule *rule)
{
    struct verdict verdict = verdict_of(rule);

    verdict.by_ceiling = true;
    text_set(verdict.why, sizeof(verdict.why),
             "it is beyond the ceiling that the server's operator has set");
    return verdict;
}

/* Describes the narrowest destination that would allow the target: the request if it has one, or
 * else the port. */
static void describe_wanted(struct target target, char ret[SCOPE_TEXT_SIZE])
{
    struct scope scope = {.port = target.port,
                          .methods = target.method ? method_bit(target.method) : 0};
    auto_free char *path = bytes_to_text(target.path);

    path[strcspn(path, "?")] = '\0';
    while (*path && !path_is_pattern(path))
        *(strrchr(path, '/') ? strrchr(path, '/') : path) = '\0';
    scope.path = scope.methods && *path && path[1] ? path : NULL;
    scope.hosts.kind = target.name ? HOSTS_NAME : HOSTS_RANGE;
    if (target.name)
        text_set(scope.hosts.name, sizeof(scope.hosts.name), target.name);
    else if (target.address)
        scope.hosts.range = (struct range){*target.address, 128};
    scope_format(&scope, ret);
}

struct verdict access_judge(const struct access *access, struct target target)
{
    const struct rule *limit = access->has_ceiling ? rules_decide(&access->ceiling, target) : NULL;
    const struct rule *rule = rules_decide(&access->rules, target);
    const struct secret *secret = secret_allowing(access, target);
    struct verdict verdict = verdict_of(rule);

    if (access->has_ceiling && !rule_allows(limit))
        return refusal_by_ceiling(limit);
    if (secret && (!rule || (verdict.allowed && verdict.by_star))) {
        verdict = (struct verdict){.allowed = true};
        (void)snprintf(verdict.rule, sizeof(verdict.rule), "secret %s", secret->name);
    }
    if (!verdict.allowed)
        describe_wanted(target, verdict.wanted);
    return verdict;
}

struct verdict access_judge_lookup(const struct access *access, const char *name)
{
    const struct rule *rule = rules_allow_lookup(&access->rules, name);

    if (access->has_ceiling && !rules_allow_lookup(&access->ceiling, name))
        return refusal_by_ceiling(rules_match(&access->ceiling, (struct target){name}));
    for (size_t i = 0; !rule && i < access->secrets.count; i++) {
        const struct secret *secret = &access->secrets.list[i];
        for (size_t j = 0; j < secret->scopes.count; j++) {
            struct target target = {name, .port = secret->scopes.items[j].port};
            if (scope_surely_holds(&secret->scopes.items[j], target) &&
                access_judge(access, target).allowed)
                return access_judge(access, target);
        }
    }
    return verdict_of(rule ? rule : rules_match(&access->rules, (struct target){name}));
}

static bool denies_by_name(const struct rules *rules, struct target target)
{
    const struct rule *whole = rules_match(rules, target);

    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->items[i];
        if (rule->action == RULE_DENY && rule->scope.hosts.kind != HOSTS_ANY &&
            (rule == whole ||
             (scope_is_for_requests(&rule->scope) && scope_may_hold(&rule->scope, target))))
            return true;
    }
    return false;
}

bool access_allows_claim(const struct access *access, const char *name, int port)
{
    struct target target = {name, .port = port};

    return !denies_by_name(&access->rules, target) && !denies_by_name(&access->ceiling, target);
}

static bool has_rule(const struct rules *rules, enum rule_action action, struct target target)
{
    for (size_t i = 0; i < rules->count; i++) {
        if (rules->items[i].action == action && scope_surely_holds(&rules->items[i].scope, target))
            return true;
    }
    return false;
}

bool access_may_open_tls(const struct access *access, struct target target)
{
    return !has_rule(&access->rules, RULE_EXEMPT, target);
}

static bool secret_allows_all(const struct access *access, struct target target)
{
    for (size_t i = 0; i < access->secrets.count; i++) {
        const struct secret *secret = &access->secrets.list[i];
        for (size_t j = 0; secret->attached && j < secret->scopes.count; j++) {
            if (!scope_is_for_requests(&secret->scopes.items[j]) &&
                scope_surely_holds(&secret->scopes.items[j], target))
                return true;
        }
    }
    return false;
}

static bool denies_some(const struct rules *rules, struct target target)
{
    for (size_t i = 0; i < rules->count; i++) {
        if (rules->items[i].action == RULE_DENY && scope_may_hold(&rules->items[i].scope, target))
            return true;
    }
    return false;
}

enum reading access_reading(const struct access *access, struct target target, bool is_tls)
{
    bool is_all_open = !rules_judge_requests(&access->rules, target) ||
                       (secret_allows_all(access, target) && !denies_some(&access->rules, target));

    if (!is_all_open || (access->has_ceiling && rules_judge_requests(&access->ceiling, target)))
        return READING_REQUIRED;
    if (is_tls && !access_may_open_tls(access, target))
        return READING_NONE;
    return secret_allowing(access, target) || has_rule(&access->rules, RULE_INJECT, target)
               ? READING_WANTED
               : READING_NONE;
}

static bool has_cover(const struct rules *rules, const struct rule *wanted)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->items[i];
        if (rule->action == wanted->action && scope_includes(&rule->scope, &wanted->scope) &&
            (rule->action != RULE_INJECT || text_equal(rule->secret, wanted->secret) ||
             text_equal(rule->value, wanted->value)))
            return true;
    }
    return false;
}

/* Whether some rule of this action applies to the target, and no rule among the others is as
 * wide. */
static bool has_uncovered(const struct rules *rules, enum rule_action action,
                          const struct rules *others, struct target target)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->items[i];
        if (rule->action == action && scope_may_hold(&rule->scope, target) &&
            !has_cover(others, rule))
            return true;
    }
    return false;
}

static bool rules_narrow(const struct rules *earlier, const struct rules *later,
                         struct target target)
{
    return has_uncovered(earlier, RULE_INJECT, later, target) ||
           has_uncovered(later, RULE_EXEMPT, earlier, target) ||
           (rules_judge_requests(later, target) &&
            (has_uncovered(earlier, RULE_ALLOW, later, target) ||
             has_uncovered(later, RULE_DENY, earlier, target)));
}

static bool secret_narrows(const struct secret *earlier, const struct secret *later,
                           struct target target)
{
    /* A project's secret does not stand in for the sandbox's own secret of the same name. */
    if (later && earlier->is_own && !later->is_own)
        later = NULL;
    for (size_t i = 0; i < earlier->scopes.count; i++) {
        bool covered = !scope_surely_holds(&earlier->scopes.items[i], target);
        for (size_t j = 0; later && !covered && j < later->scopes.count; j++)
            covered = scope_includes(&later->scopes.items[j], &earlier->scopes.items[i]);
        if (!covered)
            return true;
    }
    return false;
}

bool access_narrows(const struct access *earlier, const struct access *later, struct target target)
{
    for (size_t i = 0; i < earlier->secrets.count; i++) {
        const struct secret *secret = &earlier->secrets.list[i];
        if (secret_narrows(secret, secrets_find(&later->secrets, secret->name), target))
            return true;
    }
    return rules_narrow(&earlier->rules, &later->rules, target) ||
           (later->has_ceiling && rules_narrow(&earlier->ceiling, &later->ceiling, target));
}

/* The lower of two limits, where 0 means no limit. */
static int64_t lower(int64_t a, int64_t b)
{
    return a > 0 && (b <= 0 || a < b) ? a : b > 0 ? b : 0;
}

int64_t access_connection_limit(const struct access *access)
{
    return lower(lower(access->rules.limits.connections, access->ceiling.limits.connections),
                 POLICY_CONNECTION_LIMIT);
}

int64_t access_rate_limit(const struct access *access)
{
    return lower(access->rules.limits.bytes_per_second, access->ceiling.limits.bytes_per_second);
}

int access_check_secret(const struct secret *secret, struct target request, bool is_tls,
                        struct error *err)
{
    if (!is_bound(secret, request))
        return error_say(err, EACCES,
                         "the secret %s is not bound to this host, port, method and path",
                         secret->name);
    if (!is_tls && !secret->plain_http)
        return error_say(err, EACCES, "the secret %s goes only over TLS; use https", secret->name);
    if (secret_has_expired(secret))
        return error_say(err, EACCES, "the secret %s has expired", secret->name);
    return 0;
}

/* A rule names its header, so only a secret that names others is kept out of it. */
static bool rule_may_set(const struct secret *secret, const char *header)
{
    return !secret->headers.count || secret_names_header(secret, header);
}

size_t access_injections(const struct access *access, struct target request, bool is_tls,
                         struct injection ret[INJECTION_LIMIT])
{
    struct error ignored;
    size_t count = 0;

    for (size_t i = 0; i < access->rules.count && count < INJECTION_LIMIT; i++) {
        const struct rule *rule = &access->rules.items[i];
        const struct secret *secret =
            rule->action == RULE_INJECT ? secrets_find(&access->secrets, rule->secret) : NULL;
        size_t earlier = 0;

        if (rule->action != RULE_INJECT || !scope_surely_holds(&rule->scope, request) ||
            (!rule->value &&
             (!secret || secret->aws_key_id || !rule_may_set(secret, rule->header) ||
              access_check_secret(secret, request, is_tls, &ignored) < 0)))
            continue;
        while (earlier < count && !text_equal(ret[earlier].header, rule->header))
            earlier++;
        if (earlier == count)
            ret[count++] = (struct injection){rule->header, secret, rule->label,
                                              secret ? secret->value : rule->value};
    }
    return count;
}
