/* Compiles the network policy that a request carries. */
#pragma once

#include "protocol/policy/rules.h"
#include "server/api/request.h"

/* An unset policy gives the rules of a closed network. A fault is REASON_BAD_VALUE of the field
 * network_policy. */
int native_compile_policy(struct opaque policy, struct arena *arena, struct rule_list *ret,
                          struct error *err);
