/* The way in to servers that run in a sandbox. A port is private unless it is told otherwise. */
#pragma once

#include "server/control/core/caller.h"
#include "server/store/ports.h"

#define PORT_SETTING_LIMIT 1000

/* ret may be NULL. */
int control_set_port(struct control *control, const struct caller *caller, const char *sandbox,
                     const struct port_setting *setting, struct arena *arena,
                     struct port_record *ret, struct error *err);
/* The highest port comes first. */
int control_list_ports(struct control *control, const struct caller *caller, const char *sandbox,
                       struct arena *arena, struct port_list *ret, struct error *err);

/* For a request that has shown no token yet. It gives the setting that holds for the port, whose
 * access is NULL if there is none, and a caller for that sandbox alone. */
int control_find_port(struct control *control, const char *sandbox, int port, struct arena *arena,
                      struct port_setting *ret, struct caller *ret_owner, struct error *err);

/* A socket that leads to the port. It wakes the sandbox as any access does. The reasons are
 * "port_closed" and "port_unreachable". */
int control_connect_port(struct control *control, const struct caller *caller, const char *sandbox,
                         int port, struct error *err);
