/* From what users and operators write to the rules that are stored with a sandbox.
 * protocol/policy/ has the shapes of both. */
#pragma once

#include "protocol/policy/network_policy.h"

#define POLICY_DENIED_PORT_LIMIT 64
#define POLICY_CONNECTION_LIMIT 1024

/* A NULL policy denies everything. A bad one is refused whole with EINVAL, naming the field. An
 * allow beats a deny only if it is narrower in hosts, port, methods or path, and wider in none.
 * The rules borrow nothing from the policy. */
int policy_compile(const struct network_policy *policy, struct arena *arena, struct rule_list *ret,
                   struct error *err);

/* Reads @PROFILE or "[METHODS ]HOSTS[:PORT][/PATH]". */
int policy_parse_destination(const char *text, struct arena *arena, struct policy_destination *ret,
                             struct error *err);

/* Adds a destination to the policy's list for RULE_ALLOW or RULE_DENY, and removes from the other
 * list whatever would cancel it. The policy borrows what the destination points to. */
void policy_amend(struct network_policy *policy, enum rule_action action,
                  const struct policy_destination *destination, struct arena *arena);

/* These check an operator's setting and add it in its canonical spelling: NAME=ADDRESS to resolve,
 * and an address or a CIDR range to open_ranges. */
int policy_add_resolve(struct arena *arena, struct text_map *resolve, const char *text,
                       struct error *err);
int policy_add_open_range(struct arena *arena, struct text_list *open_ranges, const char *text,
                          struct error *err);
