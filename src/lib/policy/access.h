/* Every decision about one sandbox's traffic: its rules, then what its secrets allow, beneath the
 * operator's ceiling. The gateway and the keeper each hold a copy. Nothing here changes it. */
#pragma once

#include "lib/policy/rules.h"
#include "lib/policy/secrets.h"
#include "protocol/policy/sandbox_policy.h"

/* {0} is closed. */
struct access {
    struct rules rules;
    struct secrets secrets;
    bool has_ceiling;
    struct rules ceiling;
};

#define auto_access __attribute__((cleanup(access_free)))

/* The result borrows nothing from the policy. */
int access_load(const struct sandbox_policy *policy, struct access *ret, struct error *err);
void access_free(struct access *access);

struct verdict {
    bool allowed;
    /* The deciding rule, such as "deny *:25", "allow @pypi" or "secret API_KEY"; or empty. */
    char rule[RULE_LABEL_SIZE];
    bool by_star; /* the allow names no host */
    /* The rest are for a refusal. */
    char why[RULE_TEXT_SIZE];
    bool by_ceiling;              /* so no edit of the sandbox's policy helps */
    char wanted[SCOPE_TEXT_SIZE]; /* what "berth net allow ID" takes to allow it, unquoted */
};

/* Allowed if any port of the name is. */
struct verdict access_judge_lookup(const struct access *access, const char *name);
/* A connection is allowed if any request on it could be; access_reading then says whether each
 * must be judged, by giving the target a method and a path. */
struct verdict access_judge(const struct access *access, struct target target);
/* Judges a name that the guest gives, by SNI or Host, on a connection to a literal address. False
 * if a deny rule explicitly covers the name, or some of its requests. */
bool access_allows_claim(const struct access *access, const char *name, int port);

enum reading {
    READING_NONE,     /* pass it through */
    READING_WANTED,   /* a secret is bound there: read it if it is HTTP, else pass it through */
    READING_REQUIRED, /* a rule has methods or paths: what cannot be read must be refused */
};

/* What an allowed connection needs. TLS that may not be opened is never WANTED. */
enum reading access_reading(const struct access *access, struct target target, bool is_tls);
/* False if the policy or the ceiling exempts it. That holds for explaining a refusal too. */
bool access_may_open_tls(const struct access *access, struct target target);
/* Whether a connection that both policies allow may be doing something that the later one forbids,
 * or that it would have parsed. */
bool access_narrows(const struct access *earlier, const struct access *later, struct target target);
/* The lowest cap of the policy and the ceiling. A rate of 0 is none. */
int64_t access_connection_limit(const struct access *access);
int64_t access_rate_limit(const struct access *access);

/* The rest are for an allowed request. is_tls says that the upstream was verified as the target. */

/* Whether the secret's placeholder may be replaced. If not, err says why, for a 403 or the log. */
int access_check_secret(const struct secret *secret, struct target request, bool is_tls,
                        struct error *err);

/* A header that a credential rule sets, in place of any that the guest sent. */
struct injection {
    const char *header;          /* in lower case */
    const struct secret *secret; /* NULL if the rule has the value */
    const char *rule;
    const char *value;
};

#define INJECTION_LIMIT 32

/* Gives the count. A secret that is missing, expired or not bound to the request sets nothing. */
size_t access_injections(const struct access *access, struct target request, bool is_tls,
                         struct injection ret[INJECTION_LIMIT]);
