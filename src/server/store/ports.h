/* Who may reach a sandbox's ports. */
#pragma once

#include "server/store/store.h"

/* Stands for every port that has no setting of its own. */
#define ANY_PORT 0

/* The values of access. */
#define PORT_PRIVATE "private"
#define PORT_PUBLIC "public"
#define PORT_CLOSED "closed"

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
/* The highest port comes first. */
int store_list_ports(struct store *store, const char *sandbox, struct arena *arena,
                     struct port_list *ret, struct error *err);
/* 1 with the port's own setting, or else with that of ANY_PORT. With neither, ret is zero. */
int store_find_port(struct store *store, const char *sandbox, int port, struct arena *arena,
                    struct port_record *ret, struct error *err);
