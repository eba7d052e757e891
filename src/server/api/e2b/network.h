/* From E2B's network settings to a policy and its rules, and back. */
#pragma once

#include "protocol/e2b/network.h"
#include "server/api/e2b/handler.h"

/* Both results are in the request's arena. */
int e2b_compile_network(struct api_request *request, const struct e2b_egress *egress,
                        struct opaque *ret_policy, struct rule_list *ret_rules, struct error *err);

/* Sets the view's two lists, and returns whether the stored policy allows by default. */
bool e2b_view_egress(struct opaque stored, struct arena *arena, struct e2b_network_view *view);
