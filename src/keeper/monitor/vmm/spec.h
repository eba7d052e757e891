/* What a VM is started from. All of it is borrowed, and must outlive the VM. */
#pragma once

#include "keeper/monitor/worker_client.h"
#include "lib/base/namespaces.h"
#include "lib/vmm/machine_files.h"

/* The VMM's sockets, its logs and what vmm_adopt needs are kept in VM_FOLDER within dir. */
struct vmm_spec {
    int dir;
    const struct machine *machine;
    struct machine_files files;
    struct worker *worker;
    const struct cgroup_entry *cgroup;
    struct namespaces namespaces; /* they hold the persistent tap GUEST_TAP_NAME */
    bool ends_with_thread;        /* the VMM is killed when the thread that starts it ends */
};
