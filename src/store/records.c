#include "store/records.h"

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
    [OPERATION_CREATE] = "create",   [OPERATION_PAUSE] = "pause", [OPERATION_RESUME] = "resume",
    [OPERATION_SUSPEND] = "suspend", [OPERATION_WAKE] = "wake",   [OPERATION_STOP] = "stop",
    [OPERATION_KILL] = "kill",       [OPERATION_START] = "start", [OPERATION_DELETE] = "delete",
};

static const char *const operation_states[] = {
    [OPERATION_QUEUED] = "queued",       [OPERATION_RUNNING] = "running",
    [OPERATION_SUCCEEDED] = "succeeded", [OPERATION_FAILED] = "failed",
    [OPERATION_CANCELED] = "canceled",
};

const char *sandbox_state_name(enum sandbox_state state)
{
    return sandbox_states[state];
}

const char *operation_kind_name(enum operation_kind kind)
{
    return operation_kinds[kind];
}

const char *operation_state_name(enum operation_state state)
{
    return operation_states[state];
}

static int position_of(const char *name, const char *const names[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (text_equal(name, names[i]))
            return (int)i;
    }
    return -1;
}

bool sandbox_state_parse(const char *name, enum sandbox_state *ret)
{
    int position = position_of(name, sandbox_states, COUNT_OF(sandbox_states));

    if (position >= 0)
        *ret = position;
    return position >= 0;
}

bool operation_kind_parse(const char *name, enum operation_kind *ret)
{
    int position = position_of(name, operation_kinds, COUNT_OF(operation_kinds));

    if (position >= 0)
        *ret = position;
    return position >= 0;
}

bool operation_state_parse(const char *name, enum operation_state *ret)
{
    int position = position_of(name, operation_states, COUNT_OF(operation_states));

    if (position >= 0)
        *ret = position;
    return position >= 0;
}

void sandbox_record_free(struct sandbox_record *sandbox)
{
    free(sandbox->name);
    free(sandbox->message);
    free(sandbox->template);
    free(sandbox->template_digest);
    json_decref(sandbox->metadata);
    json_decref(sandbox->policy);
    *sandbox = (struct sandbox_record){0};
}

void sandbox_page_free(struct sandbox_page *page)
{
    for (size_t i = 0; i < page->count; i++)
        sandbox_record_free(&page->items[i]);
    free(page->items);
    *page = (struct sandbox_page){0};
}

void session_record_free(struct session_record *session)
{
    json_decref(session->start);
    *session = (struct session_record){0};
}
