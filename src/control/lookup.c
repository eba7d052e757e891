/* Reading sandboxes and operations. */
#include <ctype.h>

#include "control/internal.h"

#define MIN_SHORT_PREFIX 4

static int no_such_sandbox(const char *id, struct error *err)
{
    return error_refuse(err, ENOENT, "sandbox_not_found", "there is no sandbox %s", id);
}

int find_standing(struct store *store, const struct caller *caller, const char *id,
                  struct standing *ret, struct error *err)
{
    int found = store_get_standing(store, id, ret, err);

    if (found < 0)
        return found;
    if (!found || !text_equal(ret->project, caller->project) || ret->state == SANDBOX_DELETED)
        return no_such_sandbox(id, err);
    return 0;
}

int control_get(struct control *control, const struct caller *caller, const char *id,
                struct sandbox_record *ret, struct error *err)
{
    node_client_await(control);

    int found = store_get_sandbox(control->store, caller->project, id, ret, err);
    return found < 0 ? found : found ? 0 : no_such_sandbox(id, err);
}

enum sandbox_state control_state_of(struct control *control, const struct caller *caller,
                                    const char *id)
{
    struct standing standing;
    struct error ignored;

    if (find_standing(control->store, caller, id, &standing, &ignored) < 0)
        return SANDBOX_DELETED;
    return standing.state;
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

int control_list(struct control *control, const struct caller *caller,
                 const struct sandbox_query *query, struct sandbox_page *ret, struct error *err)
{
    struct sandbox_filter filter = {caller->project, query->after, query->ref,
                                    .limit = query->limit};
    const char *ref = query->ref;
    char prefix[SHORT_ID_LENGTH + 1];
    struct uuid id;

    if (ref && uuid_parse(text_starts_with(ref, "sbx_") ? ref + strlen("sbx_") : ref, &id))
        filter.id = id.text;
    if (ref && parse_short_prefix(ref, prefix))
        filter.short_prefix = prefix;
    node_client_await(control);
    return store_list_sandboxes(control->store, &filter, ret, err);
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
    if (!found || !text_equal(wait->operation.project, wait->caller->project))
        return error_refuse(err, ENOENT, "operation_not_found", "there is no operation %s",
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

int control_operation_events(struct control *control, const struct caller *caller, const char *id,
                             int64_t after, int wait_ms, json_t **ret, struct error *err)
{
    struct operation_record operation;

    if (control_get_operation(control, caller, id, 0, &operation, err) < 0)
        return error_pass(err);
    return store_list_events(control->store, id, after, ret, err);
}
