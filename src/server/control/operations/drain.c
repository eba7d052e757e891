#include "server/control/operations/drain.h"

#include "server/control/nodes/node_links.h"
#include "server/control/operations/admission.h"
#include "server/control/records/lookup.h"
#include "server/control/records/sandbox_status.h"

/* So many sandboxes of one node move at a time, so that few stand still waiting for the bucket. */
#define CONCURRENT_MOVES 4

static int confirm_live(struct store *store, struct admission *admission, struct error *err)
{
    struct sandbox_status status;
    struct backlog backlog;

    if (find_sandbox_status(store, admission->caller, admission->sandbox, &status, err) < 0 ||
        store_get_backlog(store, admission->sandbox, &backlog, err) < 0)
        return error_pass(err);
    return backlog.count || !status.holds_vm || !text_equal(status.node.text, admission->context)
               ? error_say(err, EALREADY, "it is busy, or has gone")
               : 0;
}

static int drain_some(struct control *control, const char *node, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct sandbox_revision_list sandboxes = {0};
    int moving = 0;

    if (store_survey_node(control->store, node, &arena, &sandboxes, err) < 0)
        return error_pass(err);
    FOR_EACH (found, sandboxes) {
        const char *id = found->id.text;
        auto_sandbox_record struct sandbox_record sandbox = {0};
        struct caller owner;
        struct admission admission = {control,
                                      &owner,
                                      .sandbox = id,
                                      .kind = OPERATION_SUSPEND,
                                      .arguments = arguments_with_cause(EVICTED_BY_DRAIN),
                                      .prepare = confirm_live,
                                      .context = (void *)node};

        if (find_owner(control->store, id, &owner, err) < 0 ||
            store_get_sandbox(control->store, owner.project, id, &sandbox, err) < 0)
            return error_pass(err);
        if (sandbox.settings.volumes.count || sandbox.location != LOCATION_NODE ||
            sandbox.state == SANDBOX_FAILED)
            continue;
        if (moving++ == CONCURRENT_MOVES)
            break;
        if (state_is_live(sandbox.state) && admit_action(&admission, 0, NULL, err) < 0 &&
            err->code != EALREADY && err->code != ENOENT)
            return error_pass(err);
    }
    return 0;
}

static struct uuid_list list_draining(struct node_links *links, struct arena *arena)
{
    struct uuid_list draining = {0};
    scoped_lock(&links->lock);

    FOR_EACH (row, links->rows) {
        if (row->draining && node_link_find(links, row->id.text))
            LIST_ADD(arena, &draining, row->id);
    }
    return draining;
}

int drain_nodes(struct control *control, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct uuid_list draining = list_draining(control->nodes, &arena);

    FOR_EACH (node, draining) {
        if (drain_some(control, node->text, err) < 0)
            return error_pass(err);
    }
    return 0;
}
