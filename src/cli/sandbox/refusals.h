/* What a sandbox's network log says was refused. */
#pragma once

#include "cli/client/client.h"
#include "protocol/policy/network_log.h"

bool is_refusal(const struct network_entry *entry);

/* Names the first few destinations that the sandbox was refused, and the places where a secret's
 * placeholder was not replaced. `berth run` calls this before the log is deleted with the sandbox.
 */
void refusals_print(struct client *client, const char *sandbox);
