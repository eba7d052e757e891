/* Control's calls to a node about one sandbox, snapshot or volume. Each can be repeated. */
#pragma once

#include "protocol/call.h"
#include "protocol/node/machine.h"
#include "protocol/policy/rules.h"
#include "protocol/policy/secret.h"
#include "protocol/store/states.h"

/* A sandbox's state as its node knows it. */
struct sandbox_report {
    struct uuid sandbox;
    enum sandbox_state state; /* running, paused, suspended, stopped or failed */
    /* Empty, unless something other than a call brought the state about. */
    const char *reason, *message;
    /* It rises with each change, also across restarts, so of two reports the higher one is true. */
    int64_t revision;
    const char *vmm, *accel;
    /* Only in node.watch's first reply, and with a bucket: the key under which the bucket has this
     * very state, or "". */
    const char *stored_as;
};

struct sandbox_report_list {
    LIST_MEMBERS(struct sandbox_report);
};

/* The request of every call that changes a sandbox. A call ignores the fields of the others. */
struct lifecycle_request {
    struct uuid sandbox;
    const char *operation; /* rollback: an id that makes a repeat harmless */
    /* The secrets as they are now. If this is unset, the sandbox keeps those that it has. */
    struct sealed_secret_list secrets;
    struct rule_list rules; /* create, fetch; set_policy, which keeps the old ones if it is unset */
    const char *cause;      /* suspend, wake: a word of protocol/eviction.h, or any other */
    struct uuid snapshot;   /* rollback, snapshot.create; create and fetch, to make a fork */
    struct optional_flag run;            /* rollback: false leaves the sandbox suspended */
    bool cold;                           /* wake: drop the memory, and boot from the disk */
    bool kill;                           /* stop: do not wait for the guest */
    bool force;                          /* delete: do not wait for the guest or the keeper */
    struct optional_integer if_revision; /* delete, discard: only if the report is still that */
};

/* A create needs a template or a snapshot, and a fetch needs a key or a snapshot. If the node has
 * the sandbox already, a create only makes it run. */
struct create_request {
    struct lifecycle_request lifecycle;
    const char *project;
    struct guest_identity identity;
    const char *template; /* a reference, such as NAME@DIGEST */
    struct sandbox_size size;
    struct volume_mount_list volumes; /* in any order; at most 4 writable and 4 read-only */
    const char *key;                  /* fetch: one that a sandbox.store of this sandbox gave */
};

struct sandbox_ref {
    struct uuid sandbox;
};

struct snapshot_ref {
    struct uuid snapshot;
};

struct snapshot_size {
    int64_t size_bytes;
};

struct snapshot_ids {
    struct uuid_list snapshots;
};

struct volume_ref {
    struct uuid volume;
};

struct volume_create_request {
    struct uuid volume;
    int64_t size_mib;
};

/* The end of each log. */
struct sandbox_logs {
    const char *console, *host;
};

MESSAGE(sandbox_report);
MESSAGE(lifecycle_request);
MESSAGE(create_request);
MESSAGE(sandbox_ref);
MESSAGE(snapshot_ref);
MESSAGE(snapshot_size);
MESSAGE(snapshot_ids);
MESSAGE(volume_ref);
MESSAGE(volume_create_request);
MESSAGE(sandbox_logs);

CALL_TYPES(SANDBOX_CREATE, sandbox_create, create_request, sandbox_report);
CALL_TYPES(SANDBOX_PAUSE, sandbox_pause, lifecycle_request, sandbox_report);
CALL_TYPES(SANDBOX_SUSPEND, sandbox_suspend, lifecycle_request, sandbox_report);
CALL_TYPES(SANDBOX_WAKE, sandbox_wake, lifecycle_request, sandbox_report);
CALL_TYPES(SANDBOX_STOP, sandbox_stop, lifecycle_request, sandbox_report);
CALL_TYPES(SANDBOX_START, sandbox_start, lifecycle_request, sandbox_report);
CALL_TYPES(SANDBOX_ROLLBACK, sandbox_rollback, lifecycle_request, sandbox_report);
CALL_TYPES(SANDBOX_SET_POLICY, sandbox_set_policy, lifecycle_request, sandbox_report);
CALL_TYPES(SANDBOX_DELETE, sandbox_delete, lifecycle_request, empty);
CALL_TYPES(SANDBOX_LOGS, sandbox_logs, sandbox_ref, sandbox_logs);
CALL_TYPES(SNAPSHOT_CREATE, snapshot_create, lifecycle_request, snapshot_size);
CALL_TYPES(SNAPSHOT_LIST, snapshot_list, empty, snapshot_ids);
CALL_TYPES(SNAPSHOT_DELETE, snapshot_delete, snapshot_ref, empty);
CALL_TYPES(VOLUME_CREATE, volume_create, volume_create_request, empty);
CALL_TYPES(VOLUME_DELETE, volume_delete, volume_ref, empty);
