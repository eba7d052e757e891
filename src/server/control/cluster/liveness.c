#include "server/control/cluster/liveness.h"

#include <poll.h>

#include "lib/base/log.h"
#include "server/control/cluster/lost_nodes.h"

#define LOOKS_IN_A_LEASE 30
/* A replica is given up after this part of a lease. */
#define REPLICA_LEASE_SHARE 3
/* Time for keepers to notice the end of a lease, and for clocks to drift. */
#define FENCE_MARGIN_MS 2000
#define COMPLAINT_INTERVAL_MS 60000

struct uuid liveness_self(struct cluster *cluster, int64_t *ret_until)
{
    scoped_lock(&cluster->lock);

    if (ret_until)
        *ret_until = cluster->self_until;
    return cluster->self;
}

bool liveness_is_leader(struct cluster *cluster)
{
    scoped_lock(&cluster->lock);
    return cluster->leads && deadline_left(cluster->self_until);
}

int liveness_check_database(const struct cluster *cluster, struct store *store, struct error *err)
{
    int64_t seen = cluster->heartbeat, found = 0;

    if (store_get_heartbeat(store, &found, err) < 0)
        return error_pass(err);
    return found < seen ? error_say(err, ECANCELED, "the database has gone back in time") : 0;
}

struct sighting {
    int64_t count, since;
};

/* For how long this replica has seen the same count for that id. It notes the count in seen. */
static int64_t time_unchanged(const struct cluster *cluster, struct sightings *seen, const char *id,
                              int64_t count)
{
    const struct sighting *before = hash_map_get(&cluster->sightings.by_id, id);
    struct sighting *now = ARENA_NEW(&seen->arena, struct sighting);

    *now = before && before->count == count ? *before : (struct sighting){count, clock_steady_ms()};
    (void)hash_map_set(&seen->by_id, id, now);
    return clock_steady_ms() - now->since;
}

/* 1 if the database has a lower heartbeat than was seen before. It has then missed activity and
 * longer timeouts, so what it takes for idle may be in use, and must not be deleted for that. */
static int raise_heartbeat(struct store *store, int64_t seen, int step, int64_t *ret,
                           struct error *err)
{
    if (store_get_heartbeat(store, ret, err) < 0)
        return error_pass(err);

    bool is_older = *ret < seen;
    int softened = is_older ? store_soften_idle_policies(store, err) : 0;
    *ret = (is_older ? seen : *ret) + step;
    if (softened < 0 || (is_older && store_mark_operations_stale(store, err) < 0) ||
        store_put_heartbeat(store, *ret, err) < 0)
        return error_pass(err);
    if (is_older)
        log_warning(
            "the database is older than the cluster's state; %d sandboxes will be suspended "
            "in place of being deleted when they time out, and `berth orphan ls` shows what "
            "the database does not name",
            softened);
    return is_older;
}

struct beat {
    struct uuid self;
    int64_t lease_ms;
    int64_t heartbeat_seen;
    bool has_nodes;
    int64_t heartbeat;
    bool is_new;
    bool is_rewound;
};

static int write_beat(struct store *store, void *context, struct error *err)
{
    struct beat *beat = context;
    /* The heartbeat stands still while no node is up. Otherwise that of an older database could
     * catch up before it has been compared with any node's. */
    int is_older =
        raise_heartbeat(store, beat->heartbeat_seen, beat->has_nodes, &beat->heartbeat, err);

    if (is_older < 0)
        return is_older;
    beat->is_rewound = is_older;

    int found = store_beat(store, beat->self.text, err);

    if (found != 0)
        return found;
    beat->self = uuid_new();
    beat->is_new = true;
    return store_add_replica(store, beat->self.text, beat->lease_ms, err);
}

/* A replica that reaches no node lets the others give it up, or it would keep work from them. */
static bool is_stranded(struct control *control)
{
    struct node_links *links = control->nodes;
    scoped_lock(&links->lock);

    return !links->up.count && clock_steady_ms() - links->due > control->cluster->lease_ms;
}

static int renew_self(struct control *control, struct error *err)
{
    struct cluster *cluster = control->cluster;
    struct beat beat = {liveness_self(cluster, NULL), cluster->lease_ms, cluster->heartbeat,
                        node_links_any_up(control)};
    int64_t began = clock_steady_ms();

    if (is_stranded(control))
        return 0;
    if (commit_durably(control, write_beat, &beat, err) < 0)
        return error_pass(err);

    scoped_lock(&cluster->lock);
    if (beat.is_new && *cluster->self.text)
        log_warning("the other replicas had given this one up; it begins anew");
    cluster->self = beat.self;
    cluster->heartbeat = beat.heartbeat;
    cluster->rewinds += beat.is_rewound;
    cluster->self_until = began + cluster->lease_ms / REPLICA_LEASE_SHARE;
    return 0;
}

static int write_removal(struct store *store, void *context, struct error *err)
{
    const struct replica_row *replica = context;

    return store_remove_replica(store, replica->id.text, replica->beat, err);
}

static int check_replicas(struct control *control, struct sightings *seen, struct error *err)
{
    struct cluster *cluster = control->cluster;
    auto_arena struct arena arena = {0};
    struct replica_row_list replicas = {0};

    if (store_list_replicas(control->store, &arena, &replicas, err) < 0)
        return error_pass(err);
    FOR_EACH (replica, replicas) {
        if (replica->lease_ms > cluster->longest_lease_ms)
            cluster->longest_lease_ms = replica->lease_ms;
        if (time_unchanged(cluster, seen, replica->id.text, replica->beat) <
            replica->lease_ms / REPLICA_LEASE_SHARE + FENCE_MARGIN_MS)
            continue;
        log_warning("replica %s is gone; its operations are taken over", replica->id.text);
        if (commit_durably(control, write_removal, replica, err) < 0)
            return error_pass(err);
        control->needs_cleanup = true;
    }

    /* The oldest replica leads. */
    scoped_lock(&cluster->lock);
    cluster->leads = replicas.count && text_equal(replicas.items[0].id.text, cluster->self.text);
    return 0;
}

struct status_change {
    const struct node_row *node;
    enum node_status status;
};

static int write_status(struct store *store, void *context, struct error *err)
{
    const struct status_change *change = context;
    int changed = store_turn_node(store, change->node, change->status, err);

    return changed > 0 && change->status == NODE_LOST &&
                   lost_node_fail_sandboxes(store, change->node->id.text, err) < 0
               ? error_pass(err)
               : changed;
}

/* Returns 0, and changes nothing, if another replica has changed the node's status meanwhile. */
static int change_status(struct control *control, const struct node_row *node,
                         enum node_status status, struct error *err)
{
    int changed = store_transact(control->store, TRANSACTION_DURABLE | TRANSACTION_ESSENTIAL,
                                 write_status, &(struct status_change){node, status}, err);

    store_sync(control->store);
    if (changed > 0)
        log_info("node %s (%s) is %s", node->id.text, node->name, node_status_name(status));
    return changed;
}

/* A node stays in each status for a while. So one replica that cannot reach it does not starve it
 * of the leases that the others give. */
static int check_node(struct control *control, const struct node_row *node, struct sightings *seen,
                      struct error *err)
{
    const struct cluster *cluster = control->cluster;
    bool is_heard = node_link_is_up(control, node->id.text);

    if (node->status == NODE_LOST || (is_heard && node->status == NODE_READY))
        return 0;

    int64_t waited = time_unchanged(cluster, seen, node->id.text, node->turn);
    if (node->status == NODE_READY && waited >= cluster->lease_ms / REPLICA_LEASE_SHARE)
        return change_status(control, node, NODE_SILENT, err);
    if (!is_heard && waited >= cluster->longest_lease_ms + FENCE_MARGIN_MS &&
        waited >= node->old_lease_ms + FENCE_MARGIN_MS)
        return change_status(control, node, NODE_LOST, err);
    return 0;
}

static int check_all(struct control *control, struct sightings *seen, struct error *err)
{
    struct node_links *links = control->nodes;
    auto_arena struct arena arena = {0};
    struct node_row_list nodes = {0};
    int64_t began = clock_steady_ms();

    if (renew_self(control, err) < 0 || check_replicas(control, seen, err) < 0 ||
        store_list_nodes(control->store, &arena, &nodes, err) < 0)
        return error_pass(err);
    FOR_EACH (node, nodes) {
        if (check_node(control, node, seen, err) < 0)
            return error_pass(err);
    }

    scoped_lock(&links->lock);
    arena_free(&links->rows_arena);
    arena_take(&links->rows_arena, &arena);
    links->rows = nodes;
    links->rows_read_at = began;
    return 0;
}

int liveness_look(struct control *control, struct error *err)
{
    struct sightings seen = {0};
    int result = check_all(control, &seen, err);

    /* After a failure the counting starts again, since the others may not have reached the database
     * either. */
    if (result < 0)
        sightings_free(&seen);
    sightings_free(&control->cluster->sightings);
    control->cluster->sightings = seen;
    return result;
}

void *liveness_run(void *argument)
{
    struct control *control = argument;
    int interval_ms = (int)(control->cluster->lease_ms / LOOKS_IN_A_LEASE);
    int64_t quiet_until = 0;
    struct error err;

    while (io_wait(control->closing_fd, POLLIN, deadline_after(interval_ms)) == -ETIMEDOUT) {
        if (liveness_look(control, &err) < 0 && !deadline_left(quiet_until)) {
            log_warning("no lease can be renewed: %s", err.text);
            quiet_until = deadline_after(COMPLAINT_INTERVAL_MS);
        }
    }
    return NULL;
}

static int read_node(struct store *store, const char *id, struct node_row *ret, struct error *err)
{
    int found = store_get_node(store, id, ret, err);

    if (found == 0)
        return error_say(err, ESTALE, "the node has been forgotten");
    return found < 0 ? found : 0;
}

struct greeting {
    const struct node_info *info;
    struct node_row *node;
};

static int write_greeting(struct store *store, void *context, struct error *err)
{
    const struct greeting *greeting = context;
    const struct node_info *info = greeting->info;
    int64_t until = integer_or(info->until_ms, 0);
    int64_t lease_left_ms =
        info->clock_ms > 0 && until > info->clock_ms ? until - info->clock_ms : 0;
    int64_t heartbeat;

    if (raise_heartbeat(store, integer_or(info->heartbeat, 0), 0, &heartbeat, err) < 0 ||
        store_add_node(store, info->node.text, info->name, lease_left_ms, err) < 0 ||
        read_node(store, info->node.text, greeting->node, err) < 0 ||
        (greeting->node->status == NODE_LOST &&
         store_turn_node(store, greeting->node, NODE_RETURNING, err) < 0))
        return error_pass(err);
    return read_node(store, info->node.text, greeting->node, err);
}

int liveness_greet(struct control *control, const struct node_info *info, struct node_row *ret,
                   struct error *err)
{
    return commit_durably(control, write_greeting, &(struct greeting){info, ret}, err);
}

int liveness_admit(struct control *control, const struct node_row *greeted, struct error *err)
{
    return greeted->status == NODE_READY ? 0 : change_status(control, greeted, NODE_READY, err);
}

int liveness_grant(struct control *control, const char *node, int64_t *ret_until, struct error *err)
{
    struct node_row row = {.status = NODE_SILENT};

    pthread_mutex_lock(&control->nodes->lock);
    const struct node_row *known = node_row_find(control->nodes, node);
    int64_t seen_at = control->nodes->rows_read_at;
    row = known ? *known : row;
    pthread_mutex_unlock(&control->nodes->lock);

    *ret_until = 0;
    if (row.status != NODE_READY) {
        seen_at = clock_steady_ms();
        if (read_node(control->store, node, &row, err) < 0)
            return err->code == ESTALE ? error_pass(err) : 0;
    }
    if (row.status == NODE_LOST || row.status == NODE_RETURNING)
        return error_say(err, ESTALE, "the node was given up as lost");
    if (row.status == NODE_READY || change_status(control, &row, NODE_READY, err) > 0)
        *ret_until = seen_at + control->cluster->lease_ms;
    return 0;
}
