/* Frees what the client's home keeps for working folders that are no longer used. */
#pragma once

#include "cli/client/client.h"

/* Forgets the workspaces that have no sandbox and were not used for 30 days. */
void workspaces_expire(struct client *client);
