/* The credential rules of a network policy, which set headers of requests. */
#pragma once

#include "protocol/policy/network_policy.h"

/* Appends an inject rule for each header that the policy binds. */
int credential_rules_compile(const struct network_policy *policy, struct arena *arena,
                             struct rule_list *stored, struct error *err);
