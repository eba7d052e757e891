#include "server/control/resources/admin.h"

#include "lib/config/home.h"
#include "server/control/operations/routing.h"
#include "server/control/records/lookup.h"
#include "server/control/resources/orphans.h"
#include "server/store/admin.h"

/* An operation that is under way may or may not show in the node's files. The copy of the database
 * has it as unfinished, so a restored server repeats it. Others may begin as soon as the node has
 * first answered, since it then keeps them from changing what it has yet to copy. */
int control_stage_backup(struct control *control, struct error *err)
{
    struct rpc rpc = rpc_node_stage(NULL, NULL, NULL);

    node_client_await(control);
    pthread_rwlock_wrlock(&control->backup_lock);
    /* A cluster's store refuses, so only a lone host's node is ever called. */
    int result = store_stage(control->store, STAGED_DATABASE, err);
    auto_fd int fd = result < 0 ? result : node_client_stream(control, "", rpc, FOREVER, err);
    pthread_rwlock_unlock(&control->backup_lock);
    return fd < 0 ? fd : rpc_await(fd, rpc, FOREVER, err);
}

static void add_finding(struct arena *arena, struct node_finding_list *findings, const char *path,
                        const char *problem)
{
    LIST_ADD(arena, findings, {path, arena_text(arena, problem)});
}

static void add_orphans(struct control *control, struct arena *arena,
                        struct node_finding_list *findings)
{
    struct orphan_list orphans = {0};
    struct error err;

    if (control_list_orphans(control, arena, &orphans, &err) < 0)
        add_finding(arena, findings, "orphans", err.text);
    FOR_EACH (orphan, orphans)
        add_finding(arena, findings, arena_format(arena, "orphans/%s", orphan->id.text),
                    "the database does not name it; see `berth orphan ls`");
}

static void strike_off(struct hash_map *paths, const char *folder, struct uuid_list ids)
{
    FOR_EACH (id, ids) {
        auto_free char *path = text_format("%s/%s", folder, id->text);
        (void)hash_map_remove(paths, path);
    }
}

/* Adds each node's findings, and strikes what it has off the set of missing paths. */
static int check_nodes(struct control *control, bool repairs, struct hash_map *missing,
                       struct arena *arena, struct node_finding_list *findings, struct error *err)
{
    struct uuid_list nodes = node_links_list(control, arena);
    struct node_check_request request = {repairs};

    FOR_EACH (node, nodes) {
        struct node_check_reply reply = {0};

        if (node_client_call_if_up(control, node->text, rpc_node_check(&request, arena, &reply),
                                   FOREVER, err) < 0)
            return error_pass(err);
        FOR_EACH (finding, reply.findings)
            LIST_ADD(arena, findings, *finding);
        strike_off(missing, "sandboxes", reply.sandboxes);
        strike_off(missing, "snapshots", reply.snapshots);
        strike_off(missing, "volumes", reply.volumes);
    }
    return 0;
}

int control_check(struct control *control, bool repairs, struct arena *arena,
                  struct node_finding_list *ret, struct error *err)
{
    struct text_list faults = {0}, before = {0}, after = {0};
    auto_hash_map struct hash_map missing = {0};

    *ret = (struct node_finding_list){0};
    if (store_verify(control->store, arena, &faults, err) < 0)
        return error_pass(err);
    node_client_await(control);

    /* Files count as missing only if the database had them both before and after the nodes looked.
     * A damaged database is not asked. */
    if (!faults.count && store_list_stored(control->store, arena, &before, err) < 0)
        return error_pass(err);
    FOR_EACH (path, before)
        (void)hash_map_set(&missing, *path, NULL);
    if (check_nodes(control, repairs, &missing, arena, ret, err) < 0 ||
        (!faults.count && store_list_stored(control->store, arena, &after, err) < 0))
        return error_pass(err);

    FOR_EACH (fault, faults)
        add_finding(arena, ret, "control/berth.db", *fault);
    FOR_EACH (path, after) {
        if (hash_map_has(&missing, *path))
            add_finding(arena, ret, arena_format(arena, "node/%s", *path),
                        "the database has it, but its files are missing");
    }
    add_orphans(control, arena, ret);
    return 0;
}

int control_count_states(struct control *control, int64_t ret[SANDBOX_STATE_COUNT],
                         struct error *err)
{
    return store_count_states(control->store, ret, err);
}

int control_system_logs(struct control *control, const struct caller *caller, const char *sandbox,
                        struct arena *arena, struct sandbox_logs *ret, struct error *err)
{
    struct sandbox_ref request = {id_of_text(sandbox)};
    struct sandbox_status status;

    if (find_sandbox_status(control->store, caller, sandbox, &status, err) < 0)
        return error_pass(err);
    return call_about_sandbox(control, sandbox, rpc_sandbox_logs(&request, arena, ret),
                              QUICK_CALL_TIMEOUT_MS, err);
}
