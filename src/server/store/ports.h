/* Who may reach a sandbox's ports. A port's access is "private", "public" or "closed". */
#pragma once

#include "server/store/store.h"

/* Stands for every port that has no setting of its own. */
#define ANY_PORT 0

struct port_setting {
    int port;
    const char *access;
    const char *host; /* for the guest to see, where ${PORT} stands for the port; or NULL */
};

struct port_record {
    struct port_setting setting;
    int64_t created_at_ms, updated_at_ms;
};

struct port_list {
    LIST_MEMBERS(struct port_record);
};

int store_put_port(struct store *store, const char *project, const char *sandbox,
                   const struct port_setting *setting, struct error *err);
/* [{port, access, host?, created_at_ms, updated_at_ms}], highest first: all of them if port is
 * negative, else those that bear on it. */
int store_list_ports(struct store *store, const char *sandbox, int port, json_t **ret,
                     struct error *err);
