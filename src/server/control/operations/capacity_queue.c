/* Waiting for room, and the return of sandboxes that were put away to make it.
 *
 * An operation with "wait_until_ms" that finds no room joins a line, and only the first in line
 * asks the node again. */
#include "server/control/nodes/node_links.h"
#include "server/control/operations/admission.h"
#include "server/control/records/sandbox_status.h"

#define WAKE_PATIENCE_MS (10 * 60 * 1000)

void room_allow_wait(json_t *arguments, int64_t wait_ms)
{
    if (wait_ms)
        json_object_set_new(arguments, "wait_until_ms", json_integer(clock_wall_ms() + wait_ms));
}

bool room_may_wait(const struct control *control, const json_t *arguments)
{
    return !control->shutting_down &&
           json_get_integer(arguments, "wait_until_ms", 0) > clock_wall_ms();
}

bool room_is_turn(struct control *control, const struct operation_record *operation)
{
    struct uuid first, sandbox;
    struct error ignored;

    return store_get_first_waiting(control->store, &first, &sandbox, &ignored) <= 0 ||
           strcmp(operation->id.text, first.text) <= 0;
}

static int write_waiting(struct store *store, void *context, struct error *err)
{
    const struct operation_record *operation = context;
    struct sandbox_status sandbox_status;

    if (store_put_waiting(store, operation->id.text, true, err) < 0 ||
        store_get_sandbox_status(store, operation->sandbox.text, &sandbox_status, err) < 0)
        return error_pass(err);
    if (operation->kind != OPERATION_CREATE)
        return 0;
    sandbox_status_explain(&sandbox_status, "waiting_for_room",
                           "it stands in line until the host has room");
    return sandbox_status_save(store, &sandbox_status, err);
}

int room_join_line(struct control *control, const struct operation_record *operation,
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

void room_review_place(struct control *control, const struct operation_record *operation,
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

void room_call_next(struct control *control)
{
    struct uuid operation, sandbox;
    struct error ignored;

    if (store_get_first_waiting(control->store, &operation, &sandbox, &ignored) > 0)
        runner_work(control, sandbox.text, deadline_after(0));
}

/* It waits for the bucket, or it would wake where it is. Volumes keep it there in any case. */
static bool is_leaving(struct control *control, const struct sandbox_status *sandbox_status)
{
    if (!control->node_connector || sandbox_status->custody != CUSTODY_NODE)
        return false;
    if (text_equal(sandbox_status->reason, EVICTED_BY_DRAIN))
        return !placement_is_open(control, sandbox_status->node.text);

    auto_json json_t *info = node_link_info(control, sandbox_status->node.text);
    return !info || json_get_flag(info, "leaving", false);
}

bool room_is_evicted(struct control *control, const char *sandbox)
{
    struct sandbox_status sandbox_status;
    struct error ignored;

    return store_get_sandbox_status(control->store, sandbox, &sandbox_status, &ignored) > 0 &&
           sandbox_status_is_evicted(&sandbox_status);
}

static int confirm_evicted(struct store *store, struct submission *submission, struct error *err)
{
    struct sandbox_status sandbox_status;
    struct backlog backlog;

    if (find_sandbox_status(store, submission->caller, submission->sandbox, &sandbox_status, err) <
            0 ||
        store_get_backlog(store, submission->sandbox, &backlog, err) < 0)
        return error_pass(err);
    return backlog.count || !sandbox_status_is_evicted(&sandbox_status) ||
                   is_leaving(submission->control, &sandbox_status)
               ? error_say(err, EALREADY, "it needs no wake")
               : 0;
}

int room_recall(struct control *control, const char *sandbox, struct error *err)
{
    auto_json json_t *arguments = json_pack("{ss}", "cause", CAUSE_RETURN);
    struct caller owner;
    struct submission submission = {control,        &owner,    .sandbox = sandbox,
                                    OPERATION_WAKE, arguments, confirm_evicted};

    room_allow_wait(arguments, WAKE_PATIENCE_MS);
    if (find_owner(control->store, sandbox, &owner, err) < 0 ||
        submit_action(&submission, 0, NULL, err) < 0)
        return err->code == EALREADY ? 0 : error_pass(err);
    return 0;
}

static bool has_ample_node(struct control *control, const struct sandbox_status *sandbox_status)
{
    scoped_lock(&control->lock);

    for (size_t i = 0; i < control->node_link_count; i++) {
        const struct node_link *node_link = control->node_links[i];

        if (node_link->up && json_get_flag(node_link->info, "ample", false) &&
            (sandbox_status->custody != CUSTODY_NODE ||
             text_equal(node_link->id.text, sandbox_status->node.text)) &&
            node_link->heard_at > control->recalled_at)
            return true;
    }
    return false;
}

/* For want of memory, one for each report of ample room, since a woken sandbox takes its memory
 * back only little by little. */
int room_recall_evicted(struct control *control, struct error *err)
{
    auto_json json_t *evicted = NULL;
    const char *sandbox;
    json_t *revision;

    if (store_survey(control->store, SANDBOXES_EVICTED, &evicted, err) < 0)
        return error_pass(err);
    json_object_foreach (evicted, sandbox, revision) {
        struct sandbox_status sandbox_status = {0};

        if (store_get_sandbox_status(control->store, sandbox, &sandbox_status, err) < 0)
            return error_pass(err);
        if (text_equal(sandbox_status.reason, EVICTED_BY_PRESSURE)) {
            if (!has_ample_node(control, &sandbox_status))
                continue;
            control->recalled_at = clock_steady_ms();
        } else if (is_leaving(control, &sandbox_status)) {
            continue;
        }
        if (room_recall(control, sandbox, err) < 0)
            return error_pass(err);
    }
    return 0;
}
