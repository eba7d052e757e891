/* From what users and operators write to the rules that are stored with a sandbox.
 *
 * Rules are an ordered array in which the first match wins and no match denies. A rule is
 *
 *     {"action": "allow" | "deny", "to": HOSTS, "port"?: N, "except_ports"?: [N]}
 *
 * where HOSTS is "*", "*.NAME", NAME or a CIDR range. Rules gain fields but never change their
 * meaning, and a reader refuses a field that it does not know, since it might narrow an allow. */
#pragma once

#include "base/json.h"

#define POLICY_DESTINATION_LIMIT 1024 /* in each of allow and deny */
#define POLICY_DENIED_PORT_LIMIT 64

/* network_policy is SPACE's; NULL or JSON null is closed. A bad one is refused whole with EINVAL,
 * naming the field. An allow beats a deny only if it is narrower in hosts or port and wider in
 * neither. */
int policy_compile(const json_t *network_policy, json_t **ret_rules, struct error *err);

/* Turns NAME, *.NAME, *, ADDRESS or CIDR, each with an optional :PORT, into a SPACE destination. */
int policy_parse_destination(const char *text, json_t **ret, struct error *err);

/* These check an operator's setting and add it, in its canonical spelling: NAME=ADDRESS to the
 * object resolve, an address or a CIDR range to the array open_ranges. */
int policy_add_resolve(json_t *resolve, const char *text, struct error *err);
int policy_add_open_range(json_t *open_ranges, const char *text, struct error *err);
