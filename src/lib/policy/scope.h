/* A set of connections or requests: what a rule or a secret applies to. */
#pragma once

#include "lib/base/text_list.h"
#include "lib/policy/hosts.h"
#include "lib/policy/path.h"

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
    const char *path; /* a pattern, or NULL for any */
};

/* The bit of a method, or 0 if rules cannot name it. */
uint32_t method_bit(const char *method);
/* The names in upper case. The list is unset for 0. */
struct text_list methods_to_list(uint32_t bits, struct arena *arena);
/* False unless the list is unset, or has one or more methods in any letter case. */
must_check bool methods_from_list(struct text_list list, uint32_t *ret);

static inline bool is_port(int64_t number)
{
    return number > 0 && number <= UINT16_MAX;
}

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
