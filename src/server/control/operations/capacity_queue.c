/* Waiting for room, and the return of sandboxes that were put away to make it.
 *
 * An operation with "wait_until_ms" that finds no room joins a line, and only the first in line
 * asks the node again. */
#include "server/control/nodes/node_links.h"
#include "server/control/core/sandbox_status.h"
#include "server/control/operations/admission.h"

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
    struct standing standing;

    if (store_put_waiting(store, operation->id.text, true, err) < 0 ||
        store_get_standing(store, operation->sandbox.text, &standing, err) < 0)
        return error_pass(err);
    if (operation->kind != OPERATION_CREATE)
        return 0;
    standing_explain(&standing, "waiting_for_room", "it stands in line until the host has room");
    return standing_save(store, &standing, err);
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

    if (!control->dialler || store_get_sandbox(control->store, operation->project,
                                               operation->sandbox.text, &sandbox, &ignored) <= 0)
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
        lane_work(control, sandbox.text, deadline_after(0));
}

/* It waits for the bucket, or it would wake where it is. Volumes keep it there in any case. */
static bool is_leaving(struct control *control, const struct standing *standing)
{
    if (!control->dialler || standing->custody != CUSTODY_NODE)
        return false;
    if (text_equal(standing->reason, DISPLACED_BY_DRAIN))
        return !placement_is_open(control, standing->node.text);

    auto_json json_t *info = member_info(control, standing->node.text);
    return !info || json_get_flag(info, "leaving", false);
}

bool room_is_displaced(struct control *control, const char *sandbox)
{
    struct standing standing;
    struct error ignored;

    return store_get_standing(control->store, sandbox, &standing, &ignored) > 0 &&
           standing_is_displaced(&standing);
}

static int confirm_displaced(struct store *store, struct submission *submission, struct error *err)
{
    struct standing standing;
    struct backlog backlog;

    if (find_standing(store, submission->caller, submission->sandbox, &standing, err) < 0 ||
        store_get_backlog(store, submission->sandbox, &backlog, err) < 0)
        return error_pass(err);
    return backlog.count || !standing_is_displaced(&standing) ||
                   is_leaving(submission->control, &standing)
               ? error_say(err, EALREADY, "it needs no wake")
               : 0;
}

int room_recall(struct control *control, const char *sandbox, struct error *err)
{
    auto_json json_t *arguments = json_pack("{ss}", "cause", CAUSE_RETURN);
    struct caller owner;
    struct submission submission = {control,        &owner,    .sandbox = sandbox,
                                    OPERATION_WAKE, arguments, confirm_displaced};

    room_allow_wait(arguments, WAKE_PATIENCE_MS);
    if (find_owner(control->store, sandbox, &owner, err) < 0 ||
        submit_action(&submission, 0, NULL, err) < 0)
        return err->code == EALREADY ? 0 : error_pass(err);
    return 0;
}

static bool has_ample_node(struct control *control, const struct standing *standing)
{
    scoped_lock(&control->lock);

    for (size_t i = 0; i < control->member_count; i++) {
        const struct member *member = control->members[i];

        if (member->up && json_get_flag(member->info, "ample", false) &&
            (standing->custody != CUSTODY_NODE ||
             text_equal(member->id.text, standing->node.text)) &&
            member->heard_at > control->recalled_at)
            return true;
    }
    return false;
}

/* For want of memory, one for each report of ample room, since a woken sandbox takes its memory
 * back only little by little. */
int room_recall_displaced(struct control *control, struct error *err)
{
    auto_json json_t *displaced = NULL;
    const char *sandbox;
    json_t *revision;

    if (store_survey(control->store, SANDBOXES_DISPLACED, &displaced, err) < 0)
        return error_pass(err);
    json_object_foreach (displaced, sandbox, revision) {
        struct standing standing = {0};

        if (store_get_standing(control->store, sandbox, &standing, err) < 0)
            return error_pass(err);
        if (text_equal(standing.reason, DISPLACED_BY_PRESSURE)) {
            if (!has_ample_node(control, &standing))
                continue;
            control->recalled_at = clock_steady_ms();
        } else if (is_leaving(control, &standing)) {
            continue;
        }
        if (room_recall(control, sandbox, err) < 0)
            return error_pass(err);
    }
    return 0;
}
