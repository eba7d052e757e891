/* Waiting for room, and the return of sandboxes that were put away to make it.
 *
 * An operation with "wait_until_ms" that finds no room joins a line, and only the first in line
 * asks the node again. */
#include "server/control/nodes/node_links.h"
#include "server/control/operations/admission.h"
#include "server/control/records/sandbox_status.h"

#define WAKE_PATIENCE_MS (10 * 60 * 1000)

void capacity_queue_allow_wait(json_t *arguments, int64_t wait_ms)
{
    if (wait_ms)
        json_object_set_new(arguments, "wait_until_ms", json_integer(clock_wall_ms() + wait_ms));
}

bool capacity_queue_may_wait(const struct control *control, const json_t *arguments)
{
    return !control->shutting_down &&
           json_get_integer(arguments, "wait_until_ms", 0) > clock_wall_ms();
}

bool capacity_queue_is_first(struct control *control, const struct operation_record *operation)
{
    struct uuid first, sandbox;
    struct error ignored;

    return store_get_first_waiting(control->store, &first, &sandbox, &ignored) <= 0 ||
           strcmp(operation->id.text, first.text) <= 0;
}

static int write_waiting(struct store *store, void *context, struct error *err)
{
    const struct operation_record *operation = context;
    struct sandbox_status status;

    if (store_put_waiting(store, operation->id.text, true, err) < 0 ||
        store_get_sandbox_status(store, operation->sandbox.text, &status, err) < 0)
        return error_pass(err);
    if (operation->kind != OPERATION_CREATE)
        return 0;
    sandbox_status_explain(&status, "waiting_for_room",
                           "it stands in line until the host has room");
    return sandbox_status_save(store, &status, err);
}

int capacity_queue_join(struct control *control, const struct operation_record *operation,
                        struct error *err)
{
    return store_transact(control->store, 0, write_waiting, (void *)operation, err);
}

struct passing {
    const char *operation;
    bool lets_pass;
};

static int write_passing(struct store *store, void *context, struct error *err)
{
    const struct passing *passing = context;

    return store_put_waiting(store, passing->operation, !passing->lets_pass, err);
}

void capacity_queue_update_place(struct control *control, const struct operation_record *operation,
                                 bool *lets_pass)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    struct error ignored; /* the next refusal brings it here again */

    if (!control->node_connector ||
        store_get_sandbox(control->store, operation->project, operation->sandbox.text, &sandbox,
                          &ignored) <= 0)
        return;

    struct passing passing = {operation->id.text,
                              placement_has_room(control, sandbox.effective.memory_mib)};
    if (passing.lets_pass != *lets_pass &&
        store_transact(control->store, 0, write_passing, &passing, &ignored) >= 0)
        *lets_pass = passing.lets_pass;
}

void capacity_queue_call_next(struct control *control)
{
    struct uuid operation, sandbox;
    struct error ignored;

    if (store_get_first_waiting(control->store, &operation, &sandbox, &ignored) > 0)
        runner_work(control, sandbox.text, deadline_after(0));
}

/* It waits for the bucket, or it would wake where it is. Volumes keep it there in any case. */
static bool is_leaving(struct control *control, const struct sandbox_status *status)
{
    if (!control->node_connector || status->location != LOCATION_NODE)
        return false;
    if (text_equal(status->reason, EVICTED_BY_DRAIN))
        return !placement_is_open(control, status->node.text);

    auto_json json_t *info = node_link_info(control, status->node.text);
    return !info || json_get_flag(info, "leaving", false);
}

bool eviction_is_pending(struct control *control, const char *sandbox)
{
    struct sandbox_status status;
    struct error ignored;

    return store_get_sandbox_status(control->store, sandbox, &status, &ignored) > 0 &&
           sandbox_status_is_evicted(&status);
}

static int confirm_evicted(struct store *store, struct admission *admission, struct error *err)
{
    struct sandbox_status status;
    struct backlog backlog;

    if (find_sandbox_status(store, admission->caller, admission->sandbox, &status, err) < 0 ||
        store_get_backlog(store, admission->sandbox, &backlog, err) < 0)
        return error_pass(err);
    return backlog.count || !sandbox_status_is_evicted(&status) ||
                   is_leaving(admission->control, &status)
               ? error_say(err, EALREADY, "it needs no wake")
               : 0;
}

int eviction_wake(struct control *control, const char *sandbox, struct error *err)
{
    auto_json json_t *arguments = json_pack("{ss}", "cause", CAUSE_RETURN);
    struct caller owner;
    struct admission admission = {control,        &owner,    .sandbox = sandbox,
                                  OPERATION_WAKE, arguments, confirm_evicted};

    capacity_queue_allow_wait(arguments, WAKE_PATIENCE_MS);
    if (find_owner(control->store, sandbox, &owner, err) < 0 ||
        admit_action(&admission, 0, NULL, err) < 0)
        return err->code == EALREADY ? 0 : error_pass(err);
    return 0;
}

static bool has_ample_node(struct control *control, const struct sandbox_status *status)
{
    scoped_lock(&control->lock);

    for (size_t i = 0; i < control->node_link_count; i++) {
        const struct node_link *node_link = control->node_links[i];

        if (node_link->up && json_get_flag(node_link->info, "ample", false) &&
            (status->location != LOCATION_NODE ||
             text_equal(node_link->id.text, status->node.text)) &&
            node_link->heard_at > control->recalled_at)
            return true;
    }
    return false;
}

/* For want of memory, one for each report of ample room, since a woken sandbox takes its memory
 * back only little by little. */
int eviction_wake_all(struct control *control, struct error *err)
{
    auto_json json_t *evicted = NULL;
    const char *sandbox;
    json_t *revision;

    if (store_survey(control->store, SANDBOXES_EVICTED, &evicted, err) < 0)
        return error_pass(err);
    json_object_foreach (evicted, sandbox, revision) {
        struct sandbox_status status = {0};

        if (store_get_sandbox_status(control->store, sandbox, &status, err) < 0)
            return error_pass(err);
        if (text_equal(status.reason, EVICTED_BY_PRESSURE)) {
            if (!has_ample_node(control, &status))
                continue;
            control->recalled_at = clock_steady_ms();
        } else if (is_leaving(control, &status)) {
            continue;
        }
        if (eviction_wake(control, sandbox, err) < 0)
            return error_pass(err);
    }
    return 0;
}
