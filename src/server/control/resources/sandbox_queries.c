/* Reading sandboxes and their history. */
#include "server/control/resources/sandboxes.h"

#include "server/control/core/changes.h"
#include "server/control/nodes/node_client.h"
#include "server/control/records/lookup.h"
#include "server/store/operations.h"
#include "server/store/state_changes.h"

int control_get(struct control *control, const struct caller *caller, const char *id,
                struct sandbox_record *ret, struct error *err)
{
    node_client_await(control);
    return find_sandbox(control->store, caller, id, ret, err);
}

enum sandbox_state control_state_of(struct control *control, const struct caller *caller,
                                    const char *id)
{
    struct sandbox_status status;
    struct error ignored;

    if (find_sandbox_status(control->store, caller, id, &status, &ignored) < 0)
        return SANDBOX_DELETED;
    return status.state;
}

static bool fits(const struct sandbox_record *sandbox, const struct caller *caller,
                 const struct list_query *query)
{
    return caller_reaches(caller, sandbox->id.text) &&
           (!query->state || text_equal(query->state, sandbox_state_name(sandbox->state))) &&
           sandbox_settings_have_labels(&sandbox->settings, query->labels);
}

int control_list(struct control *control, const struct caller *caller,
                 const struct list_query *query, struct sandbox_page *ret, struct error *err)
{
    struct parsed_query parsed;
    struct uuid last;

    query_parse(caller, query, "sbx_", &parsed);
    if (*caller->sandbox.text && !query->ref)
        parsed.filter = (struct list_filter){caller->project, query->after, "",
                                             caller->sandbox.text, .limit = 1};
    node_client_await(control);

    /* Pages in which nothing fits are passed over, so that a cursor is always an item's id. */
    for (;; parsed.filter.before = last.text) {
        size_t kept = 0;

        if (store_list_sandboxes(control->store, &parsed.filter, ret, err) < 0)
            return error_pass(err);
        for (size_t i = 0; i < ret->count; i++) {
            last = ret->items[i].id;
            if (fits(&ret->items[i], caller, query))
                ret->items[kept++] = ret->items[i];
            else
                sandbox_record_free(&ret->items[i]);
        }
        ret->count = kept;
        if (kept || !ret->more)
            return 0;
        sandbox_page_free(ret);
    }
}

int control_state_changes(struct control *control, const struct caller *caller, const char *sandbox,
                          int64_t after, size_t limit, struct arena *arena,
                          struct state_change_list *ret, struct error *err)
{
    return store_list_state_changes(control->store, caller->project, sandbox, after, limit, arena,
                                    ret, err);
}

/* A check that finds no events puts nothing into the arena. */
struct event_wait {
    const struct caller *caller;
    const char *id;
    int64_t after;
    struct arena *arena;
    struct operation_event_list *events;
};

static int check_operation_events(struct control *control, void *context, struct error *err)
{
    const struct event_wait *wait = context;
    struct operation_record operation;

    if (control_get_operation(control, wait->caller, wait->id, 0, &operation, err) < 0 ||
        store_list_events(control->store, wait->id, wait->after, wait->arena, wait->events, err) <
            0)
        return error_pass(err);
    return operation_has_ended(&operation) || wait->events->count;
}

int control_operation_events(struct control *control, const struct caller *caller, const char *id,
                             int64_t after, int wait_ms, struct arena *arena,
                             struct operation_event_list *ret, struct error *err)
{
    struct event_wait wait = {caller, id, after, arena, ret};
    struct operation_record operation;

    if (control_get_operation(control, caller, id, 0, &operation, err) < 0 ||
        change_await(control, operation.target.text, deadline_after(wait_ms),
                     check_operation_events, &wait, err) < 0)
        return error_pass(err);
    return 0;
}

static int check_sandbox_events(struct control *control, void *context, struct error *err)
{
    const struct event_wait *wait = context;
    struct sandbox_status status = {0};

    if (store_get_sandbox_status(control->store, wait->id, &status, err) < 0)
        return error_pass(err);
    if (!text_equal(status.project, wait->caller->project) ||
        !caller_reaches(wait->caller, wait->id))
        return no_such_sandbox(wait->id, err);
    if (store_list_sandbox_events(control->store, wait->id, wait->after, wait->arena, wait->events,
                                  err) < 0)
        return error_pass(err);
    if (!wait->events->count && status.state == SANDBOX_DELETED)
        return no_such_sandbox(wait->id, err);
    return wait->events->count > 0;
}

int control_lifecycle_events(struct control *control, const struct caller *caller,
                             const char *sandbox, int64_t after, int wait_ms, struct arena *arena,
                             struct operation_event_list *ret, struct error *err)
{
    struct event_wait wait = {caller, sandbox, after, arena, ret};

    if (change_await(control, sandbox, deadline_after(wait_ms), check_sandbox_events, &wait, err) <
        0)
        return error_pass(err);
    return 0;
}
