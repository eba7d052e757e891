/* Who may reach a sandbox's ports. A port's access is "private", "public" or "closed". */
#pragma once

#include "store/store.h"

/* Stands for every port that has no setting of its own. */
#define ANY_PORT 0

int store_put_port(struct store *store, const char *project, const char *sandbox, int port,
                   const char *access, struct error *err);
/* [{port, access, created_at_ms, updated_at_ms}], highest first: all of them if port is negative,
 * else those that bear on it. */
int store_list_ports(struct store *store, const char *sandbox, int port, json_t **ret,
                     struct error *err);
