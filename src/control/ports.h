/* The way in to servers that run in a sandbox. A port is private unless it is told otherwise. */
#pragma once

#include "control/control.h"
#include "store/ports.h"

#define PORT_SETTING_LIMIT 1000

/* access and the documents are as in store/ports.h. ret may be NULL. */
int control_set_port(struct control *control, const struct caller *caller, const char *sandbox,
                     int port, const char *access, json_t **ret, struct error *err);
int control_list_ports(struct control *control, const struct caller *caller, const char *sandbox,
                       json_t **ret, struct error *err);

/* Whether anybody may reach the port; if so, ret acts for the sandbox's owner. */
bool control_port_is_public(struct control *control, const char *sandbox, int port,
                            struct caller *ret);

/* A socket that leads to the port. It wakes the sandbox as any access does. The reasons are
 * "port_closed" and "port_unreachable". */
int control_connect_port(struct control *control, const struct caller *caller, const char *sandbox,
                         int port, struct error *err);
