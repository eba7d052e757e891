/* From what users and operators write to the rules that are stored with a sandbox.
 *
 * Rules are an array of
 *
 *     {action: allow | deny, to: HOSTS, port?, except_ports?, methods?, path?, label?}
 *     {action: inject, to, port, methods, path?, label, header,
 *      reference, secret? | secret, sealed: {name, sealed, uses} | value}
 *     {action: exempt, to, port?}
 *     {action: limit, connections?, bytes_per_second?, quiet_refusals?}
 *
 * where HOSTS is "*", "*.NAME", NAME or a CIDR range. Among the allows and denies with no methods
 * or path, the first match wins, and no match denies. Control gives each inject the name of the
 * secret that its reference stands for. A rule may also carry a secret of its own, whose
 * value can quote the project's secrets that it uses, or a value too short to be a secret. Rules
 * gain fields but never change their meaning, and a reader refuses a field that it does not know,
 * since it might narrow an allow. */
#pragma once

#include "protocol/codec/json.h"
#include "protocol/policy/network_policy.h"

#define POLICY_DENIED_PORT_LIMIT 64
#define POLICY_CONNECTION_LIMIT 1024

/* network_policy is SPACE's; NULL or JSON null is closed. A bad one is refused whole with EINVAL,
 * naming the field. An allow beats a deny only if it is narrower in hosts, port, methods or path,
 * and wider in none. */
int policy_compile(const json_t *network_policy, json_t **ret_rules, struct error *err);

/* Turns @PROFILE or "[METHODS ]HOSTS[:PORT][/PATH]" into a SPACE destination. */
int policy_parse_destination(const char *text, json_t **ret, struct error *err);

/* Adds a destination to the policy's "allow" or "deny", and takes away what would void that. */
int policy_amend(json_t *network_policy, const char *action, json_t *destination,
                 struct error *err);

/* These check an operator's setting and add it, in its canonical spelling: NAME=ADDRESS to the
 * object resolve, an address or a CIDR range to the array open_ranges. */
int policy_add_resolve(json_t *resolve, const char *text, struct error *err);
int policy_add_open_range(json_t *open_ranges, const char *text, struct error *err);
