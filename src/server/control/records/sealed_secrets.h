/* Which secrets a sandbox or a build's VM gets. Control only ever sees them sealed. */
#pragma once

#include "protocol/policy/secret.h"
#include "server/store/store.h"

int no_such_secret(const char *name, struct error *err);
/* Refuses a name that none of the project's secrets has. */
int secrets_require(struct store *store, const char *project, struct text_list names,
                    struct error *err);

/* Replaces *rules with a copy in which each rule that has a credential reference also has the name
 * of its secret. */
int references_bind(struct store *store, const char *project, struct rule_list *rules,
                    struct arena *arena, struct error *err);

/* The sandbox's secrets as they are now. If new_rules is set, it stands in for the stored rules.
 *
 * The list is set even if it is empty, since a node takes an unset one to mean "keep yours". */
int secrets_for_sandbox(struct store *store, const char *project, const char *sandbox,
                        struct rule_list new_rules, struct arena *arena,
                        struct sealed_secret_list *ret, struct error *err);
/* The same for a VM that has no row. The rules must be bound. */
int secrets_for_build(struct store *store, const char *project, struct text_list names,
                      struct rule_list rules, struct arena *arena, struct sealed_secret_list *ret,
                      struct error *err);
