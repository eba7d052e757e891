/* SPACE's network_credential_rules. */
#pragma once

#include "protocol/codec/json.h"

/* Appends an inject rule (lib/policy/policy.h) for each header that the policy binds. */
int credential_rules_compile(const json_t *network_policy, json_t *stored, struct error *err);

/* A header's name that a secret may be put in: none that frames or routes a request. */
bool is_credential_header(const char *name);
