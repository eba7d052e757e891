#include "protocol/store/states.h"

#include "lib/base/memory.h"

static const char *const sandbox_states[] = {
    [SANDBOX_CREATING] = "creating",     [SANDBOX_STARTING] = "starting",
    [SANDBOX_RUNNING] = "running",       [SANDBOX_PAUSING] = "pausing",
    [SANDBOX_PAUSED] = "paused",         [SANDBOX_RESUMING] = "resuming",
    [SANDBOX_SUSPENDING] = "suspending", [SANDBOX_SUSPENDED] = "suspended",
    [SANDBOX_RESTORING] = "restoring",   [SANDBOX_STOPPING] = "stopping",
    [SANDBOX_STOPPED] = "stopped",       [SANDBOX_FAILED] = "failed",
    [SANDBOX_DELETING] = "deleting",     [SANDBOX_DELETED] = "deleted",
};

static const char *const operation_kinds[] = {
    [OPERATION_CREATE] = "create",
    [OPERATION_PAUSE] = "pause",
    [OPERATION_RESUME] = "resume",
    [OPERATION_SUSPEND] = "suspend",
    [OPERATION_WAKE] = "wake",
    [OPERATION_STOP] = "stop",
    [OPERATION_KILL] = "kill",
    [OPERATION_START] = "start",
    [OPERATION_DELETE] = "delete",
    [OPERATION_RESTORE] = "restore",
    [OPERATION_SNAPSHOT] = "snapshot",
    [OPERATION_ROLLBACK] = "rollback",
    [OPERATION_UPDATE] = "update",
    [OPERATION_ENABLE_SNAPSHOTS] = "enable_snapshots",
    [OPERATION_DISABLE_SNAPSHOTS] = "disable_snapshots",
    [OPERATION_CREATE_VOLUME] = "create_volume",
    [OPERATION_DELETE_VOLUME] = "delete_volume",
};

static const char *const operation_states[] = {
    [OPERATION_QUEUED] = "queued",       [OPERATION_RUNNING] = "running",
    [OPERATION_SUCCEEDED] = "succeeded", [OPERATION_FAILED] = "failed",
    [OPERATION_CANCELED] = "canceled",
};

static const char *const snapshot_kinds[] = {
    [SNAPSHOT_MANUAL] = "manual", [SNAPSHOT_PERIODIC] = "periodic", [SNAPSHOT_FORK] = "fork"};

static const char *const snapshot_states[] = {
    [SNAPSHOT_CREATING] = "creating", [SNAPSHOT_READY] = "ready", [SNAPSHOT_FAILED] = "failed"};

static const char *const volume_states[] = {
    [VOLUME_PROVISIONING] = "provisioning",
    [VOLUME_AVAILABLE] = "available",
    [VOLUME_ATTACHED] = "attached",
    [VOLUME_DELETING] = "deleting",
};

static int position_of(const char *name, const char *const names[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (text_equal(name, names[i]))
            return (int)i;
    }
    return -1;
}

/* Defines TYPE_name and TYPE_parse from the table TYPEs. */
#define DEFINE_WORDS(type)                                                                         \
    const char *type##_name(enum type value)                                                       \
    {                                                                                              \
        return type##s[value];                                                                     \
    }                                                                                              \
    bool type##_parse(const char *name, enum type *ret)                                            \
    {                                                                                              \
        int position = position_of(name, type##s, COUNT_OF(type##s));                              \
        if (position >= 0)                                                                         \
            *ret = position;                                                                       \
        return position >= 0;                                                                      \
    }

DEFINE_WORDS(sandbox_state)
DEFINE_WORDS(operation_kind)
DEFINE_WORDS(operation_state)
DEFINE_WORDS(snapshot_kind)
DEFINE_WORDS(snapshot_state)
DEFINE_WORDS(volume_state)
