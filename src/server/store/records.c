#include "server/store/records.h"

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

void sandbox_record_free(struct sandbox_record *sandbox)
{
    free(sandbox->name);
    free(sandbox->message);
    free(sandbox->template);
    free(sandbox->template_digest);
    json_decref(sandbox->metadata);
    json_decref(sandbox->policy);
    json_decref(sandbox->volumes);
    json_decref(sandbox->secrets);
    json_decref(sandbox->schedule);
    json_decref(sandbox->idle);
    *sandbox = (struct sandbox_record){0};
}

void sandbox_page_free(struct sandbox_page *page)
{
    for (size_t i = 0; i < page->count; i++)
        sandbox_record_free(&page->items[i]);
    free(page->items);
    *page = (struct sandbox_page){0};
}

void snapshot_record_free(struct snapshot_record *snapshot)
{
    free(snapshot->name);
    free(snapshot->failure);
    free(snapshot->template);
    free(snapshot->template_digest);
    *snapshot = (struct snapshot_record){0};
}

void snapshot_page_free(struct snapshot_page *page)
{
    for (size_t i = 0; i < page->count; i++)
        snapshot_record_free(&page->items[i]);
    free(page->items);
    *page = (struct snapshot_page){0};
}

void volume_record_free(struct volume_record *volume)
{
    free(volume->name);
    json_decref(volume->holders);
    *volume = (struct volume_record){0};
}

void volume_page_free(struct volume_page *page)
{
    for (size_t i = 0; i < page->count; i++)
        volume_record_free(&page->items[i]);
    free(page->items);
    *page = (struct volume_page){0};
}

void session_record_free(struct session_record *session)
{
    json_decref(session->start);
    *session = (struct session_record){0};
}
