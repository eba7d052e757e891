/* Fetches something and prints it as it came, for --json. */
#pragma once

#include "cli/client/client.h"

int show_reply(struct client *client, const char *path, struct error *err);
/* Prints the items of every page as one list. query is as for client_list. */
int show_list(struct client *client, const char *path, const char *query, struct error *err);
