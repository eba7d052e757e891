/* The states and kinds of sandboxes, operations, snapshots and volumes. */
#pragma once

#include <stdbool.h>

enum sandbox_state {
    SANDBOX_CREATING,
    SANDBOX_STARTING,
    SANDBOX_RUNNING,
    SANDBOX_PAUSING,
    SANDBOX_PAUSED,
    SANDBOX_RESUMING,
    SANDBOX_SUSPENDING,
    SANDBOX_SUSPENDED,
    SANDBOX_RESTORING,
    SANDBOX_STOPPING,
    SANDBOX_STOPPED,
    SANDBOX_FAILED,
    SANDBOX_DELETING,
    SANDBOX_DELETED,
};

#define SANDBOX_STATE_COUNT (SANDBOX_DELETED + 1)

enum operation_kind {
    OPERATION_CREATE,
    OPERATION_PAUSE,
    OPERATION_RESUME, /* as a wake */
    OPERATION_SUSPEND,
    OPERATION_WAKE,
    OPERATION_STOP,
    OPERATION_KILL, /* a stop that does not wait for the guest */
    OPERATION_START,
    OPERATION_DELETE,
    OPERATION_RESTORE, /* as a wake */
    OPERATION_ROLLBACK,
    OPERATION_SNAPSHOT,
    OPERATION_UPDATE,
    OPERATION_ENABLE_SNAPSHOTS,
    OPERATION_DISABLE_SNAPSHOTS,
    OPERATION_CREATE_VOLUME,
    OPERATION_DELETE_VOLUME,
};

enum operation_state {
    OPERATION_QUEUED,
    OPERATION_RUNNING,
    OPERATION_SUCCEEDED,
    OPERATION_FAILED,
    OPERATION_CANCELED, /* overtaken by a delete */
};

/* What keeps a sandbox from being idle. */
enum activity {
    ACTIVITY_ACCESS,  /* a process or file call, an attached stream, a transfer */
    ACTIVITY_COMMAND, /* a command that is running */
    ACTIVITY_GUEST,   /* the guest's own use of its CPUs or network */
    ACTIVITY_COUNT,
};

enum snapshot_kind {
    SNAPSHOT_MANUAL,   /* stays until it is deleted */
    SNAPSHOT_PERIODIC, /* goes by its schedule's retention rule, or with its sandbox */
    SNAPSHOT_FORK,     /* goes once it is no sandbox's origin */
};

enum snapshot_state {
    SNAPSHOT_CREATING,
    SNAPSHOT_READY,
    SNAPSHOT_FAILED,
};

enum volume_state {
    VOLUME_PROVISIONING,
    VOLUME_AVAILABLE,
    VOLUME_ATTACHED,
    VOLUME_DELETING,
};

/* A name is the constant without its first word, in lower case. The database holds these. */
const char *sandbox_state_name(enum sandbox_state state);
const char *operation_kind_name(enum operation_kind kind);
const char *operation_state_name(enum operation_state state);
const char *snapshot_kind_name(enum snapshot_kind kind);
const char *snapshot_state_name(enum snapshot_state state);
const char *volume_state_name(enum volume_state state);
/* False for a word that this version does not know. */
bool sandbox_state_parse(const char *name, enum sandbox_state *ret);
bool operation_kind_parse(const char *name, enum operation_kind *ret);
bool operation_state_parse(const char *name, enum operation_state *ret);
bool snapshot_kind_parse(const char *name, enum snapshot_kind *ret);
bool snapshot_state_parse(const char *name, enum snapshot_state *ret);
bool volume_state_parse(const char *name, enum volume_state *ret);

/* Whether the operation leads to a state. The others leave the sandbox in the one that it has. */
static inline bool operation_moves(enum operation_kind kind)
{
    return kind <= OPERATION_ROLLBACK;
}
