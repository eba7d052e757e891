#include "protocol/policy/sandbox_policy.h"

#include "protocol/codec/schema.h"

SCHEMA(sandbox_policy,
       FIELDS(FIELD(sandbox, OPTIONAL), OBJECT(rules, rule_list, OPTIONAL),
              OBJECT(ceiling, rule_list, OPTIONAL), LIST(secrets, unsealed_secret)));

SCHEMA(upstream_proxy,
       FIELDS(FIELD(host, REQUIRED), FIELD(port, REQUIRED, .least = 1, .most = UINT16_MAX),
              FIELD(authorization, OPTIONAL)));

SCHEMA(operator_settings,
       FIELDS(FIELD(resolve), FIELD(open_ranges), POINTER(proxy, upstream_proxy, OPTIONAL),
              FIELD(upstream_ca, OPTIONAL), FIELD(authority)));
