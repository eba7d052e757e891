/* Reading sandboxes and operations. */
#include <ctype.h>

#include "protocol/reasons.h"
#include "server/control/internal.h"
#include "server/store/state_changes.h"

#define MIN_SHORT_PREFIX 4

static int no_such_sandbox(const char *id, struct error *err)
{
    return error_refuse(err, ENOENT, REASON_SANDBOX_NOT_FOUND, "there is no sandbox %s", id);
}

static bool is_in_reach(const struct caller *caller, const char *sandbox)
{
    return !*caller->sandbox.text || text_equal(caller->sandbox.text, sandbox);
}

int find_sandbox_status(struct store *store, const struct caller *caller, const char *id,
                        struct sandbox_status *ret, struct error *err)
{
    int found = store_get_sandbox_status(store, id, ret, err);

    if (found < 0)
        return found;
    if (!found || !text_equal(ret->project, caller->project) || !is_in_reach(caller, id) ||
        ret->state == SANDBOX_DELETED)
        return no_such_sandbox(id, err);
    return 0;
}

int find_sandbox(struct store *store, const struct caller *caller, const char *id,
                 struct sandbox_record *ret, struct error *err)
{
    int found =
        is_in_reach(caller, id) ? store_get_sandbox(store, caller->project, id, ret, err) : 0;

    return found < 0 ? found : found ? 0 : no_such_sandbox(id, err);
}

int find_owner(struct store *store, const char *sandbox, struct caller *ret, struct error *err)
{
    struct sandbox_status status = {0};

    if (store_get_sandbox_status(store, sandbox, &status, err) < 0)
        return error_pass(err);
    *ret = (struct caller){0};
    text_set(ret->project, sizeof(ret->project), status.project);
    return 0;
}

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

static bool parse_short_prefix(const char *text, char ret[SHORT_ID_LENGTH + 1])
{
    size_t length = strspn(text, "0123456789abcdefABCDEF");

    if (text[length] || length < MIN_SHORT_PREFIX || length > SHORT_ID_LENGTH)
        return false;
    for (size_t i = 0; i <= length; i++)
        ret[i] = (char)tolower((unsigned char)text[i]);
    return true;
}

void query_parse(const struct caller *caller, const struct list_query *query, const char *id_prefix,
                 struct parsed_query *ret)
{
    const char *ref = query->ref;

    ret->filter = (struct list_filter){caller->project, query->after, ref, .limit = query->limit};
    if (ref &&
        uuid_parse(ref + (text_starts_with(ref, id_prefix) ? strlen(id_prefix) : 0), &ret->id))
        ret->filter.id = ret->id.text;
    if (ref && parse_short_prefix(ref, ret->short_prefix))
        ret->filter.short_prefix = ret->short_prefix;
}

static bool has_label(const json_t *metadata, const char *key, const json_t *wanted)
{
    const json_t *value = json_object_get(metadata, key);
    auto_free char *spelled = value ? json_dumps(value, JSON_ENCODE_ANY) : NULL;

    return text_equal(json_is_string(value) ? json_string_value(value) : spelled,
                      json_string_value(wanted));
}

static bool fits(const struct sandbox_record *sandbox, const struct caller *caller,
                 const struct list_query *query)
{
    const char *key;
    json_t *wanted;

    json_object_foreach (query->labels, key, wanted) {
        if (!has_label(sandbox->metadata, key, wanted))
            return false;
    }
    return is_in_reach(caller, sandbox->id.text) &&
           (!query->state || text_equal(query->state, sandbox_state_name(sandbox->state)));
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
                          int64_t after, size_t limit, json_t **ret, struct error *err)
{
    return store_list_state_changes(control->store, caller->project, sandbox, after, limit, ret,
                                    err);
}

struct operation_wait {
    const struct caller *caller;
    const char *id;
    struct operation_record operation;
};

static int check_ended(struct control *control, void *context, struct error *err)
{
    struct operation_wait *wait = context;
    int found = store_get_operation(control->store, wait->id, &wait->operation, NULL, err);

    if (found < 0)
        return found;
    if (!found || !text_equal(wait->operation.project, wait->caller->project) ||
        !is_in_reach(wait->caller, wait->operation.target.text))
        return error_refuse(err, ENOENT, REASON_OPERATION_NOT_FOUND, "there is no operation %s",
                            wait->id);
    return operation_has_ended(&wait->operation);
}

int control_get_operation(struct control *control, const struct caller *caller, const char *id,
                          int wait_ms, struct operation_record *ret, struct error *err)
{
    struct operation_wait wait = {caller, id};
    int ended = check_ended(control, &wait, err);

    if (ended == 0 && wait_ms != 0)
        ended = change_await(control, wait.operation.sandbox.text, deadline_after(wait_ms),
                             check_ended, &wait, err);
    if (ended < 0)
        return ended;
    *ret = wait.operation;
    return 0;
}

struct event_wait {
    const struct caller *caller;
    const char *id;
    int64_t after;
    json_t *events;
};

static int check_operation_events(struct control *control, void *context, struct error *err)
{
    struct event_wait *wait = context;
    int ended = check_ended(control, &(struct operation_wait){wait->caller, wait->id}, err);

    json_decref(take_pointer(wait->events));
    if (ended < 0 ||
        store_list_events(control->store, wait->id, wait->after, &wait->events, err) < 0)
        return error_pass(err);
    return ended || json_array_size(wait->events);
}

int control_operation_events(struct control *control, const struct caller *caller, const char *id,
                             int64_t after, int wait_ms, json_t **ret, struct error *err)
{
    struct event_wait wait = {caller, id, after};
    struct operation_record operation;

    if (control_get_operation(control, caller, id, 0, &operation, err) < 0 ||
        change_await(control, operation.target.text, deadline_after(wait_ms),
                     check_operation_events, &wait, err) < 0)
        return error_pass(err);
    *ret = wait.events;
    return 0;
}

static int check_sandbox_events(struct control *control, void *context, struct error *err)
{
    struct event_wait *wait = context;
    struct sandbox_status status = {0};

    json_decref(take_pointer(wait->events));
    if (store_get_sandbox_status(control->store, wait->id, &status, err) < 0)
        return error_pass(err);
    if (!text_equal(status.project, wait->caller->project) || !is_in_reach(wait->caller, wait->id))
        return no_such_sandbox(wait->id, err);
    if (store_list_sandbox_events(control->store, wait->id, wait->after, &wait->events, err) < 0)
        return error_pass(err);
    if (json_array_size(wait->events) || status.state != SANDBOX_DELETED)
        return json_array_size(wait->events) > 0;
    json_decref(take_pointer(wait->events));
    return no_such_sandbox(wait->id, err);
}

int control_lifecycle_events(struct control *control, const struct caller *caller,
                             const char *sandbox, int64_t after, int wait_ms, json_t **ret,
                             struct error *err)
{
    struct event_wait wait = {caller, sandbox, after};

    if (change_await(control, sandbox, deadline_after(wait_ms), check_sandbox_events, &wait, err) <
        0)
        return error_pass(err);
    *ret = wait.events;
    return 0;
}
