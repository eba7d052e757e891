/* Suspending every sandbox of a lone host before its server ends. */
#include "lib/base/log.h"
#include "protocol/eviction.h"
#include "server/control/control.h"
#include "server/control/core/changes.h"
#include "server/control/nodes/node_client.h"
#include "server/control/operations/admission.h"
#include "server/control/operations/runner.h"
#include "server/control/records/lookup.h"

#define UNKNOWN_SANDBOX_TIMEOUT_MS 120000

/* This goes round admission_commit, which refuses all work by now. A sandbox that is being deleted,
 * or is gone, needs no suspend. */
static int queue_suspend(struct control *control, const char *sandbox, const char *cause,
                         struct error *err)
{
    struct caller owner;
    struct admission admission = {control, &owner, .sandbox = sandbox, .kind = OPERATION_SUSPEND,
                                  .arguments = arguments_with_cause(cause)};

    if (find_owner(control->store, sandbox, &owner, err) < 0)
        return error_pass(err);
    if (store_transact(control->store, TRANSACTION_DURABLE, admission_write_action, &admission,
                       err) >= 0)
        return admission_start_work(&admission, 0, NULL, err);
    return error_is(err, REASON_WRONG_STATE) || error_is(err, REASON_SANDBOX_NOT_FOUND)
               ? 0
               : error_pass(err);
}

static int check_settled(struct control *control, void *sandbox, struct error *err)
{
    struct sandbox_status status = {0};
    struct backlog backlog;

    if (store_get_backlog(control->store, sandbox, &backlog, err) < 0 ||
        store_get_sandbox_status(control->store, sandbox, &status, err) < 0)
        return error_pass(err);
    if (backlog.count)
        return 0;
    if (status.holds_vm)
        return error_say(err, EIO, "it is still %s; the server's log says why",
                         sandbox_state_name(status.state));
    return 1;
}

static struct uuid_list list_unknown(struct node_links *links, struct arena *arena)
{
    struct uuid_list ids = {0};
    scoped_lock(&links->lock);

    HASH_MAP_FOR_EACH (entry, &links->unknown_sandboxes)
        LIST_ADD(arena, &ids, id_of_text(entry->key));
    return ids;
}

/* Sandboxes that have no row can have no operation, so the node is asked directly. */
static void suspend_unknown(struct control *control)
{
    auto_arena struct arena arena = {0};
    struct uuid_list unknown = list_unknown(control->nodes, &arena);
    struct error err;

    FOR_EACH (id, unknown) {
        struct lifecycle_request request = {*id};

        if (node_client_call(control, "", rpc_sandbox_suspend(&request, NULL, NULL),
                             UNKNOWN_SANDBOX_TIMEOUT_MS, &err) < 0 &&
            !error_is(&err, REASON_WRONG_STATE))
            log_warning("suspend sandbox %s: %s", id->text, err.text);
    }
}

/* A sandbox with an unfinished operation may be about to wake. Since those are listed first, none
 * slips between the two lists. */
static int list_busy(struct store *store, struct hash_map *ids, struct error *err)
{
    static const enum sandbox_set sets[] = {SANDBOXES_UNSETTLED, SANDBOXES_HOLDING_VM};
    auto_arena struct arena arena = {0};

    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        struct sandbox_revision_list found = {0};

        if (store_survey(store, sets[i], &arena, &found, err) < 0)
            return error_pass(err);
        FOR_EACH (sandbox, found)
            (void)hash_map_set(ids, sandbox->id.text, NULL);
    }
    return 0;
}

static int suspend_all(struct control *control, const char *cause, struct error *err)
{
    auto_hash_map struct hash_map sandboxes = {0};

    if (node_client_call(control, "", rpc_node_drain(NULL, NULL, NULL), QUICK_CALL_TIMEOUT_MS,
                         err) < 0 ||
        list_busy(control->store, &sandboxes, err) < 0)
        return error_pass(err);
    HASH_MAP_FOR_EACH (sandbox, &sandboxes) {
        if (queue_suspend(control, sandbox->key, cause, err) < 0)
            return error_wrap(err, "suspend sandbox %s", sandbox->key);
    }
    suspend_unknown(control);
    HASH_MAP_FOR_EACH (sandbox, &sandboxes) {
        if (change_await(control, sandbox->key, FOREVER, check_settled, sandbox->key, err) < 0)
            return error_wrap(err, "suspend sandbox %s", sandbox->key);
    }
    return 0;
}

int control_shutdown(struct control *control, bool wakes_later, struct error *err)
{
    scoped_lock(&control->shutdown_lock);
    struct error ignored;

    node_client_await(control);
    control->shutting_down = true;
    /* This waits for the requests that have passed their check to reach the store. */
    pthread_rwlock_wrlock(&control->admission_lock);
    pthread_rwlock_unlock(&control->admission_lock);
    if (control->cluster ||
        suspend_all(control, wakes_later ? EVICTED_BY_SHUTDOWN : "shutdown", err) == 0)
        return 0;

    control->shutting_down = false;
    (void)runner_resume_all(control, SANDBOXES_UNSETTLED, &ignored);
    return error_pass(err);
}
