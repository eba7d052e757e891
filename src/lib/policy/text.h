/* Destinations as people type them. lib/policy/policy.h has the parsers that other folders use. */
#pragma once

#include "protocol/policy/network_policy.h"

/* The destinations that a known profile stands for, or else the destination itself. */
struct policy_destination_list destination_expand(const struct policy_destination *destination,
                                                  struct arena *arena);
