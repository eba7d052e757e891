#include "server/control/operations/eviction.h"

#include "server/control/cluster/placement.h"
#include "server/control/nodes/node_links.h"
#include "server/control/operations/admission.h"
#include "server/control/operations/capacity_queue.h"
#include "server/control/records/lookup.h"
#include "server/control/records/sandbox_status.h"

#define WAKE_PATIENCE_MS ((int64_t)10 * 60 * 1000)

/* Whether the sandbox must reach the bucket first, since it would otherwise wake on a node that is
 * draining or leaving. One with volumes never leaves its node. */
static bool is_leaving(struct control *control, const struct sandbox_status *status)
{
    auto_arena struct arena arena = {0};

    if (!control->cluster || status->location != LOCATION_NODE)
        return false;
    if (text_equal(status->reason, EVICTED_BY_DRAIN))
        return !placement_is_open(control, status->node.text);

    const struct node_info *info = node_link_info(control, status->node.text, &arena);
    return !info || info->capacity.leaving;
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
    struct caller owner;
    struct admission admission = {control,
                                  &owner,
                                  .sandbox = sandbox,
                                  .kind = OPERATION_WAKE,
                                  .arguments = arguments_with_cause(CAUSE_RETURN),
                                  .prepare = confirm_evicted};

    capacity_queue_allow_wait(&admission.arguments, WAKE_PATIENCE_MS);
    if (find_owner(control->store, sandbox, &owner, err) < 0 ||
        admit_action(&admission, 0, NULL, err) < 0)
        return err->code == EALREADY ? 0 : error_pass(err);
    return 0;
}

/* Whether a node that could take the sandbox has reported ample room since that time. */
static bool has_ample_node(struct node_links *links, const struct sandbox_status *status,
                           int64_t since)
{
    scoped_lock(&links->lock);

    for (size_t i = 0; i < links->count; i++) {
        const struct node_link *link = links->items[i];

        if (link->up && link->info.capacity.ample && link->heard_at > since &&
            (status->location != LOCATION_NODE || text_equal(link->id.text, status->node.text)))
            return true;
    }
    return false;
}

/* A woken sandbox takes its memory back only little by little. So of those that were evicted for
 * want of memory, only one wakes for each report of ample room. */
int eviction_wake_all(struct control *control, int64_t *woken_at, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct sandbox_revision_list evicted = {0};

    if (store_survey(control->store, SANDBOXES_EVICTED, &arena, &evicted, err) < 0)
        return error_pass(err);
    FOR_EACH (sandbox, evicted) {
        struct sandbox_status status = {0};

        if (store_get_sandbox_status(control->store, sandbox->id.text, &status, err) < 0)
            return error_pass(err);
        if (text_equal(status.reason, EVICTED_BY_PRESSURE)) {
            if (!has_ample_node(control->nodes, &status, *woken_at))
                continue;
            *woken_at = clock_steady_ms();
        } else if (is_leaving(control, &status)) {
            continue;
        }
        if (eviction_wake(control, sandbox->id.text, err) < 0)
            return error_pass(err);
    }
    return 0;
}
