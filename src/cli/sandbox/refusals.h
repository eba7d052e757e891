#pragma once

#include "cli/client/client.h"

/* Of an entry in a network log. */
bool is_refusal(const json_t *entry);

/* Names the first few destinations that a sandbox was refused, and places where a placeholder was
 * left, before its log goes with it. */
void refusals_print(struct client *client, const char *sandbox);
