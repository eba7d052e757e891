/* The way in to servers that run in a sandbox. A port is private unless it is told otherwise. */
#pragma once

#include "server/control/control.h"
#include "server/store/ports.h"

#define PORT_SETTING_LIMIT 1000

/* The documents are as in server/store/ports.h. ret may be NULL. */
int control_set_port(struct control *control, const struct caller *caller, const char *sandbox,
                     const struct port_setting *setting, json_t **ret, struct error *err);
int control_list_ports(struct control *control, const struct caller *caller, const char *sandbox,
                       json_t **ret, struct error *err);

/* For a request that has shown no token yet: the setting that holds for the port, or NULL, and a
 * caller for that sandbox alone. */
int control_find_port(struct control *control, const char *sandbox, int port, json_t **ret,
                      struct caller *ret_owner, struct error *err);

/* A socket that leads to the port. It wakes the sandbox as any access does. The reasons are
 * "port_closed" and "port_unreachable". */
int control_connect_port(struct control *control, const struct caller *caller, const char *sandbox,
                         int port, struct error *err);
