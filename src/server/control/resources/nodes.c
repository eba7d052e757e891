#include "server/control/resources/nodes.h"

#include "protocol/reasons.h"
#include "server/control/nodes/node_links.h"
#include "server/control/operations/admission.h"
#include "server/control/records/sandbox_status.h"

/* Of one node at a time, so that few stand still while they wait for the bucket. */
#define CONCURRENT_MOVES 4

static int find_node(struct store *store, const char *id, struct node_row **ret, struct error *err)
{
    int found = store_list_nodes(store, id, ret, err);

    if (found == 0 && id)
        return error_refuse(err, ENOENT, REASON_NODE_NOT_FOUND, "there is no node %s", id);
    return found;
}

int control_list_nodes(struct control *control, const char *id, json_t **ret, struct error *err)
{
    auto_json json_t *nodes = json_array();
    auto_free struct node_row *rows = NULL;
    int count = find_node(control->store, id, &rows, err);

    for (int i = 0; i < count; i++) {
        const struct node_row *row = &rows[i];
        json_t *node = NULL;

        if (store_measure_node(control->store, row->id.text, &node, err) < 0)
            return error_pass(err);
        json_object_update_new(node,
                               json_pack("{ss so ss sb sI so*}", "id", row->id.text, "name",
                                         json_from_bytes(bytes_of_text(row->name)), "status",
                                         node_status_name(row->status), "draining", row->draining,
                                         "changed_at_ms", (json_int_t)row->changed_at_ms, "info",
                                         node_link_info(control, row->id.text)));
        /* Its orphans are safe only once they are in the bucket. */
        json_object_set_new(
            node, "unsafe",
            json_integer(json_get_integer(node, "unsafe", 0) +
                         json_get_integer(json_object_get(node, "info"), "orphans", 0)));
        json_array_append_new(nodes, node);
    }
    if (count < 0)
        return count;
    *ret = take_pointer(nodes);
    return 0;
}

struct drain {
    const char *id;
    bool draining;
};

static int write_drain(struct store *store, void *context, struct error *err)
{
    const struct drain *drain = context;
    auto_free struct node_row *wanted = NULL, *all = NULL;
    int count = find_node(store, drain->id, &wanted, err) < 0 ? error_pass(err)
                                                              : find_node(store, NULL, &all, err);
    bool has_other = false;

    if (count < 0)
        return count;
    for (int i = 0; i < count; i++)
        has_other |= all[i].status == NODE_READY && !all[i].draining &&
                     !text_equal(all[i].id.text, drain->id);
    if (drain->draining && !has_other)
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "no other node could take its sandboxes; add one, or resume one");
    return store_put_draining(store, drain->id, drain->draining, err);
}

int control_drain_node(struct control *control, const char *id, bool draining, struct error *err)
{
    return commit_durably(control, write_drain, &(struct drain){id, draining}, err);
}

static int write_forgetting(struct store *store, void *id, struct error *err)
{
    auto_free struct node_row *node = NULL;

    if (find_node(store, id, &node, err) < 0)
        return error_pass(err);
    if (node->status != NODE_LOST)
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "the node is %s; drain it, end it, and wait until it is lost",
                            node_status_name(node->status));
    return store_remove_node(store, id, err);
}

int control_forget_node(struct control *control, const char *id, struct error *err)
{
    return commit_durably(control, write_forgetting, (void *)id, err);
}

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
    auto_json json_t *arguments = json_pack("{ss}", "cause", EVICTED_BY_DRAIN);
    auto_json json_t *sandboxes = NULL;
    const char *id;
    json_t *revision;
    int moving = 0;

    if (store_survey_node(control->store, node, &sandboxes, err) < 0)
        return error_pass(err);
    json_object_foreach (sandboxes, id, revision) {
        auto_sandbox_record struct sandbox_record sandbox = {0};
        struct caller owner;
        struct admission admission = {control,   &owner,       .sandbox = id, OPERATION_SUSPEND,
                                      arguments, confirm_live, (void *)node};

        if (find_owner(control->store, id, &owner, err) < 0 ||
            store_get_sandbox(control->store, owner.project, id, &sandbox, err) < 0)
            return error_pass(err);
        if (sandbox.volumes || sandbox.location != LOCATION_NODE || sandbox.state == SANDBOX_FAILED)
            continue;
        if (moving++ == CONCURRENT_MOVES)
            break;
        if ((sandbox.state == SANDBOX_RUNNING || sandbox.state == SANDBOX_PAUSED) &&
            admit_action(&admission, 0, NULL, err) < 0 && err->code != EALREADY &&
            err->code != ENOENT)
            return error_pass(err);
    }
    return 0;
}

int nodes_drain(struct control *control, struct error *err)
{
    auto_json json_t *draining = json_array();
    json_t *node;
    size_t i;

    pthread_mutex_lock(&control->lock);
    for (i = 0; i < control->liveness_count; i++) {
        if (control->liveness[i].draining && node_link_find(control, control->liveness[i].id.text))
            json_array_append_new(draining, json_string(control->liveness[i].id.text));
    }
    pthread_mutex_unlock(&control->lock);

    json_array_foreach (draining, i, node) {
        if (drain_some(control, json_string_value(node), err) < 0)
            return error_pass(err);
    }
    return 0;
}
