#include "server/control/resources/diff.h"

#include "protocol/reasons.h"
#include "server/control/internal.h"

/* The first reply waits for a helper's turn, and for copies of the disks. */
#define HELPER_TIMEOUT_MS (10 * 60 * 1000)

static json_t *parent_of(const json_t *by_id, const json_t *relative)
{
    return json_object_get(by_id, json_get_text(relative, "parent", ""));
}

/* Notes in roots, for the relative and each of its ancestors, the id of the oldest. */
static void trace(const json_t *by_id, json_t *relative, json_t *roots)
{
    auto_json json_t *line = json_array();
    json_t *root = NULL;

    /* The bound ends a cycle, which only a damaged database can hold. */
    for (; relative && json_array_size(line) <= json_object_size(by_id);
         relative = parent_of(by_id, relative)) {
        json_t *id = json_object_get(relative, "id");
        json_t *known = json_object_get(roots, json_string_value(id));

        root = known ? known : id;
        if (known)
            break;
        json_array_append(line, id);
    }
    for (size_t i = 0; i < json_array_size(line); i++)
        json_object_set(roots, json_string_value(json_array_get(line, i)), root);
}

int control_tree(struct control *control, const struct caller *caller, const char *of, json_t **ret,
                 struct error *err)
{
    auto_json json_t *family = NULL;
    auto_json json_t *by_id = json_object();
    auto_json json_t *roots = json_object();
    json_t *relative;
    size_t i;

    if (store_list_family(control->store, caller->project, TREE_MAX_NODES + 1, &family, err) < 0)
        return error_pass(err);
    if (json_array_size(family) > TREE_MAX_NODES)
        return error_refuse(err, EDQUOT, REASON_OVER_QUOTA,
                            "a tree holds at most %d sandboxes and snapshots; list them instead",
                            TREE_MAX_NODES);
    json_array_foreach (family, i, relative)
        json_object_set(by_id, json_get_text(relative, "id", ""), relative);
    json_array_foreach (family, i, relative) {
        if (!json_get_flag(relative, "deleted", false))
            trace(by_id, relative, roots);
    }

    const json_t *wanted = of ? json_object_get(roots, of) : NULL;
    if (of && !wanted)
        return error_refuse(err, ENOENT, REASON_SANDBOX_NOT_FOUND,
                            "there is no sandbox or snapshot %s", of);
    *ret = json_array();
    json_array_foreach (family, i, relative) {
        const json_t *root = json_object_get(roots, json_get_text(relative, "id", ""));
        if (!parent_of(by_id, relative))
            json_object_del(relative, "parent");
        if (root && (!wanted || json_equal(root, wanted)))
            json_array_append(*ret, relative);
    }
    return 0;
}

/* Gives the side as the node takes it, and its origin. */
static int resolve_side(struct store *store, const struct caller *caller, struct diff_side side,
                        json_t **ret, struct uuid *ret_origin, struct error *err)
{
    auto_sandbox_record struct sandbox_record sandbox = {0};
    auto_snapshot_record struct snapshot_record snapshot = {0};

    if (side.type == SIDE_TEMPLATE) {
        *ret = json_pack("{s:b}", "template", true);
    } else if (side.type == SIDE_SANDBOX) {
        if (find_sandbox(store, caller, side.id, &sandbox, err) < 0)
            return error_pass(err);
        if (sandbox.state == SANDBOX_CREATING)
            return error_refuse(err, EAGAIN, REASON_NOT_READY,
                                "the sandbox is still being made; try again");
        *ret = json_pack("{s:s}", "sandbox", side.id);
        *ret_origin = sandbox.origin;
    } else {
        if (find_snapshot(store, caller, side.id, &snapshot, NULL, err) < 0 ||
            require_ready(&snapshot, err) < 0)
            return error_pass(err);
        *ret = json_pack("{s:s}", "snapshot", side.id);
        *ret_origin = snapshot.origin;
    }
    return 0;
}

/* Names the node in arguments: a sandbox's, since a snapshot can come to it. */
static int bring_together(struct control *control, const json_t *from, const json_t *to,
                          json_t *arguments, struct error *err)
{
    bool from_leads = json_object_get(from, "sandbox") && !json_object_get(to, "sandbox");
    const json_t *follower = from_leads ? to : from;
    const char *snapshot = json_get_text(follower, "snapshot", NULL);
    struct uuid node, other;

    if (placement_route(control, from_leads ? from : to, &node, err) < 0 ||
        (snapshot && copies_ensure_snapshot(control, snapshot, node.text, err) < 0))
        return error_pass(err);
    json_object_set_new(arguments, "node", json_string(node.text));
    if (!json_object_get(follower, "sandbox"))
        return 0;
    if (placement_route(control, follower, &other, err) < 0)
        return error_pass(err);
    return text_equal(node.text, other.text)
               ? 0
               : error_refuse(err, EBUSY, REASON_WRONG_STATE,
                              "the sandboxes are on different nodes; compare a snapshot of one");
}

int control_diff(struct control *control, const struct caller *caller,
                 const struct diff_request *request, struct error *err)
{
    auto_json json_t *from = NULL;
    auto_json json_t *to = NULL;
    struct diff_side old = request->from;
    struct uuid origin = {0}, unused;

    node_client_await(control);
    if (resolve_side(control->store, caller, request->to, &to, &origin, err) < 0)
        return error_pass(err);
    if (old.type == SIDE_ORIGIN)
        old = (struct diff_side){*origin.text ? SIDE_SNAPSHOT : SIDE_TEMPLATE, origin.text};
    if (resolve_side(control->store, caller, old, &from, &unused, err) < 0)
        return request->from.type != SIDE_ORIGIN
                   ? error_pass(err)
                   : error_wrap(err, "its origin is gone; name another side, or the template");

    auto_json json_t *arguments = json_pack(
        "{s:s, s:O, s:O, s:s*, s:s*, s:b}", "project", caller->project, "from", from, "to", to,
        "path", request->path, "exclude", request->exclude, "patch", request->patch);
    if (control->node_connector && bring_together(control, from, to, arguments, err) < 0)
        return error_pass(err);
    return node_client_stream(control, "review.diff", arguments, HELPER_TIMEOUT_MS, NULL, err);
}

int control_disk_stream(struct control *control, const struct caller *caller, struct diff_side side,
                        const char *call, json_t *arguments, json_t **ret, struct error *err)
{
    auto_json json_t *request = NULL;
    struct uuid origin;

    node_client_await(control);
    if (resolve_side(control->store, caller, side, &request, &origin, err) < 0)
        return error_pass(err);
    json_object_update_new(request,
                           json_pack("{sb ss}", "from_disk", true, "project", caller->project));
    json_object_update_missing(request, arguments);
    return node_client_stream(control, call, request, HELPER_TIMEOUT_MS, ret, err);
}
