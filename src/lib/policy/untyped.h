/* Wrappers for callers that still hold JSON. They go with their last caller. */
#pragma once

#include "protocol/codec/json.h"

int policy_compile(const json_t *network_policy, json_t **ret_rules, struct error *err);
int policy_parse_destination(const char *text, json_t **ret, struct error *err);
int policy_amend(json_t *network_policy, const char *action, json_t *destination,
                 struct error *err);
int policy_add_resolve(json_t *resolve, const char *text, struct error *err);
int policy_add_open_range(json_t *open_ranges, const char *text, struct error *err);
int port_from_json(const json_t *value);
const char *unknown_field(const json_t *object, const char *const known[]);
int secret_check(const json_t *secret, struct error *err);
void secret_add_variables(json_t *env, const char *name, bool is_key_pair);
void secrets_list_usual_headers(json_t *secrets, const json_t *rules);
