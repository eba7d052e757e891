/* Which guest a call is for. A caller adds this to a process, file, port or watcher call with
 * rpc_with(), and the node picks the keeper by it. */
#pragma once

#include "protocol/call.h"

struct call_target {
    /* One of these three is set. A snapshot serves only the file calls that read. */
    struct uuid sandbox, build_vm, snapshot;
    bool from_disk;      /* a helper VM answers a file call from a copy of the disk */
    const char *project; /* the caller's, whose share of helper VMs and watchers it uses; or NULL */
};

MESSAGE(call_target);
