#pragma once

#include "cli/client.h"

/* Names the first few destinations that a sandbox was refused, before its log goes with it. */
void refusals_print(struct client *client, const char *sandbox);
