#pragma once

#include "keeper/monitor/network/listeners.h"
#include "lib/base/file.h"
#include "lib/base/namespaces.h"
#include "lib/vmm/jail.h"

/* What every gateway of one sandbox is started with. */
struct launch {
    char *program;
    int dir;
    const struct cgroup_entry *cgroup;
    struct namespaces namespaces;
    struct listeners listeners;
};

/* The table of names, opened for appending and with its header in place. */
int launch_open_names(int dir, struct error *err);
/* Does not wait for the gateway to be ready. It dies with the calling thread. */
int launch_gateway(const struct launch *launch, int control, struct jail *ret, struct error *err);
