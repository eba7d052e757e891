#include "server/control/resources/nodes.h"

#include "server/control/nodes/node_links.h"

static int find_node(struct store *store, const char *id, struct node_row *ret, struct error *err)
{
    int found = store_get_node(store, id, ret, err);

    return found ? found
                 : error_refuse(err, ENOENT, REASON_NODE_NOT_FOUND, "there is no node %s", id);
}

int control_list_nodes(struct control *control, const char *id, struct arena *arena,
                       struct node_summary_list *ret, struct error *err)
{
    struct node_row wanted = {0};
    struct node_row_list rows = {&wanted, 1};

    if ((id ? find_node(control->store, id, &wanted, err)
            : store_list_nodes(control->store, arena, &rows, err)) < 0)
        return error_pass(err);
    *ret = (struct node_summary_list){0};
    FOR_EACH (row, rows) {
        struct node_summary *node =
            LIST_ADD(arena, ret, {*row, .info = node_link_info(control, row->id.text, arena)});

        if (store_measure_node(control->store, row->id.text, &node->holdings, err) < 0)
            return error_pass(err);
        /* A node's orphans are safe only once they are in the bucket. */
        if (node->info)
            node->holdings.unsafe += integer_or(node->info->orphans, 0);
    }
    return 0;
}

struct drain {
    const char *id;
    bool draining;
};

static int write_drain(struct store *store, void *context, struct error *err)
{
    const struct drain *drain = context;
    auto_arena struct arena arena = {0};
    struct node_row_list nodes = {0};
    bool has_other = false;

    if (find_node(store, drain->id, &(struct node_row){0}, err) < 0 ||
        store_list_nodes(store, &arena, &nodes, err) < 0)
        return error_pass(err);
    FOR_EACH (node, nodes)
        has_other |=
            node->status == NODE_READY && !node->draining && !text_equal(node->id.text, drain->id);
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
    struct node_row node = {0};

    if (find_node(store, id, &node, err) < 0)
        return error_pass(err);
    if (node.status != NODE_LOST)
        return error_refuse(err, EBUSY, REASON_WRONG_STATE,
                            "the node is %s; drain it, end it, and wait until it is lost",
                            node_status_name(node.status));
    return store_remove_node(store, id, err);
}

int control_forget_node(struct control *control, const char *id, struct error *err)
{
    return commit_durably(control, write_forgetting, (void *)id, err);
}
