#include "server/control/resources/diff.h"

#include "protocol/guest_calls/diff.h"
#include "server/control/cluster/copies.h"
#include "server/control/operations/routing.h"
#include "server/control/records/lookup.h"
#include "server/store/snapshots.h"

/* The first reply waits for a helper VM's turn, and for copies of the disks. */
#define HELPER_TIMEOUT_MS (10 * 60 * 1000)

/* Notes in roots, for the relative and each of its ancestors, the oldest of them. */
static void trace(const struct hash_map *by_id, struct relative *relative, struct hash_map *roots)
{
    struct relative *root = relative;

    /* The bound ends a cycle, which only a damaged database can hold. */
    for (size_t steps = 0; steps < by_id->count && !hash_map_has(roots, root->id.text) &&
                           hash_map_has(by_id, root->parent.text);
         steps++)
        root = hash_map_get(by_id, root->parent.text);
    if (hash_map_has(roots, root->id.text))
        root = hash_map_get(roots, root->id.text);
    for (; relative && !hash_map_has(roots, relative->id.text);
         relative = hash_map_get(by_id, relative->parent.text))
        (void)hash_map_set(roots, relative->id.text, root);
}

int control_tree(struct control *control, const struct caller *caller, const char *of,
                 struct arena *arena, struct relative_list *ret, struct error *err)
{
    auto_hash_map struct hash_map by_id = {0};
    auto_hash_map struct hash_map roots = {0};
    struct relative_list family = {0};

    if (store_list_family(control->store, caller->project, TREE_MAX_NODES + 1, arena, &family,
                          err) < 0)
        return error_pass(err);
    if (family.count > TREE_MAX_NODES)
        return error_refuse(err, EDQUOT, REASON_OVER_QUOTA,
                            "a tree holds at most %d sandboxes and snapshots; list them instead",
                            TREE_MAX_NODES);
    FOR_EACH (relative, family)
        (void)hash_map_set(&by_id, relative->id.text, relative);
    FOR_EACH (relative, family) {
        if (!relative->deleted)
            trace(&by_id, relative, &roots);
    }

    const struct relative *wanted = hash_map_get(&roots, of);
    if (of && !wanted)
        return error_refuse(err, ENOENT, REASON_SANDBOX_NOT_FOUND,
                            "there is no sandbox or snapshot %s", of);
    *ret = (struct relative_list){0};
    FOR_EACH (relative, family) {
        const struct relative *root = hash_map_get(&roots, relative->id.text);

        if (!hash_map_has(&by_id, relative->parent.text))
            relative->parent = (struct uuid){0};
        if (root && (!wanted || root == wanted))
            LIST_ADD(arena, ret, *relative);
    }
    return 0;
}

/* Gives the side as the node takes it, and its origin. */
static int resolve_side(struct store *store, const struct caller *caller, struct diff_side side,
                        struct diff_disk *ret, struct uuid *ret_origin, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    auto_snapshot_record struct snapshot_record snapshot = {0};

    if (side.type == SIDE_TEMPLATE) {
        *ret = (struct diff_disk){.is_template = true};
    } else if (side.type == SIDE_SANDBOX) {
        if (find_sandbox(store, caller, side.id, &sandbox, err) < 0)
            return error_pass(err);
        if (sandbox.state == SANDBOX_CREATING)
            return error_refuse(err, EAGAIN, REASON_NOT_READY,
                                "the sandbox is still being made; try again");
        *ret = (struct diff_disk){.sandbox = sandbox.id};
        *ret_origin = sandbox.origin;
    } else {
        if (find_snapshot(store, caller, side.id, &snapshot, NULL, err) < 0 ||
            require_ready(&snapshot, err) < 0)
            return error_pass(err);
        *ret = (struct diff_disk){.snapshot = snapshot.id};
        *ret_origin = snapshot.origin;
    }
    return 0;
}

static int route_to_disk(struct control *control, const struct diff_disk *disk, struct uuid *ret,
                         struct error *err)
{
    if (*disk->sandbox.text)
        return route_to_sandbox(control, disk->sandbox.text, ret, err);
    if (*disk->snapshot.text)
        return route_to_snapshot(control, disk->snapshot.text, ret, err);
    return route_to_project(control, "", ret, err);
}

/* Gives a cluster's node that can read both sides. That is a sandbox's node if there is one, since
 * a snapshot can come to any node through the bucket. */
static int bring_together(struct control *control, const struct diff_arguments *diff,
                          struct uuid *ret, struct error *err)
{
    bool from_leads = *diff->from.sandbox.text && !*diff->to.sandbox.text;
    const struct diff_disk *follower = from_leads ? &diff->to : &diff->from;
    struct uuid other;

    if (route_to_disk(control, from_leads ? &diff->from : &diff->to, ret, err) < 0 ||
        (*follower->snapshot.text &&
         copies_ensure_snapshot(control, follower->snapshot.text, ret->text, err) < 0))
        return error_pass(err);
    if (!*follower->sandbox.text)
        return 0;
    if (route_to_disk(control, follower, &other, err) < 0)
        return error_pass(err);
    return text_equal(ret->text, other.text)
               ? 0
               : error_refuse(err, EBUSY, REASON_WRONG_STATE,
                              "the sandboxes are on different nodes; compare a snapshot of one");
}

int control_diff(struct control *control, const struct caller *caller,
                 const struct diff_request *request, struct error *err)
{
    struct diff_arguments diff = {caller->project, .path = request->path,
                                  .exclude = request->exclude, .patch = request->patch};
    struct diff_side old = request->from;
    struct uuid origin = {0}, unused, node = {0};

    node_client_await(control);
    if (resolve_side(control->store, caller, request->to, &diff.to, &origin, err) < 0)
        return error_pass(err);
    if (old.type == SIDE_ORIGIN)
        old = (struct diff_side){*origin.text ? SIDE_SNAPSHOT : SIDE_TEMPLATE, origin.text};
    if (resolve_side(control->store, caller, old, &diff.from, &unused, err) < 0)
        return request->from.type != SIDE_ORIGIN
                   ? error_pass(err)
                   : error_wrap(err, "its origin is gone; name another side, or the template");
    if (control->cluster && bring_together(control, &diff, &node, err) < 0)
        return error_pass(err);
    return node_client_stream(control, node.text, rpc_diff(&diff, NULL, NULL), HELPER_TIMEOUT_MS,
                              err);
}

int control_disk_stream(struct control *control, const struct caller *caller, struct diff_side side,
                        struct rpc rpc, struct error *err)
{
    struct diff_disk disk = {0};
    struct uuid origin, node;

    node_client_await(control);
    if (resolve_side(control->store, caller, side, &disk, &origin, err) < 0 ||
        route_to_disk(control, &disk, &node, err) < 0)
        return error_pass(err);

    struct call_target target = {.sandbox = disk.sandbox,
                                 .snapshot = disk.snapshot,
                                 .from_disk = true,
                                 .project = caller->project};
    return node_client_stream(control, node.text, rpc_with(rpc, call_target_message(&target)),
                              HELPER_TIMEOUT_MS, err);
}
