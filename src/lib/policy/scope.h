/* A set of connections or requests: what a rule or a secret applies to. */
#pragma once

#include "lib/policy/hosts.h"
#include "lib/policy/path.h"
#include "protocol/codec/json.h"

#define SCOPE_TEXT_SIZE 1024

/* What a guest dials: a name, a literal address, or a name and what it resolved to. With a method,
 * it is one request on that connection. */
struct target {
    const char *name;              /* or NULL */
    const struct address *address; /* or NULL */
    int port;
    const char *method; /* or NULL */
    struct bytes path;  /* undecoded, from its first slash; a query is ignored */
};

struct scope {
    struct hosts hosts;
    int port;         /* 0 for any */
    uint32_t methods; /* a bit for each; 0 for any */
    char *path;       /* a pattern, or NULL for any */
};

/* The bit of a method, or 0 if rules cannot name it. */
uint32_t method_bit(const char *method);
json_t *methods_to_json(uint32_t methods);
/* False unless it is missing, or a list of one or more methods in any letter case. */
must_check bool methods_from_json(const json_t *list, uint32_t *ret);

static inline bool scope_is_for_requests(const struct scope *scope)
{
    return scope->methods || scope->path;
}

/* For what grants: the target is inside, however a server reads it. A range holds only a literal
 * address. Without a method, only the host and the port are compared. */
bool scope_surely_holds(const struct scope *scope, struct target target);
/* For what forbids: some server might read it as inside. A range holds resolved addresses too. */
bool scope_may_hold(const struct scope *scope, struct target target);
bool scope_includes(const struct scope *outer, const struct scope *inner);

/* As the command line spells it: "GET,POST example.com:443/v1". */
void scope_format(const struct scope *scope, char ret[SCOPE_TEXT_SIZE]);
