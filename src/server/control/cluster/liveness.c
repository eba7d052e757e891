/* Who is alive in a cluster, and the leases that follow from it.
 *
 * A node's lease runs for node-lease from a look at the database that showed it ready. So once a
 * replica has seen it silent for that long, on its own clock, the node's VMs are frozen. A replica
 * counts its beats in a row, and is given up in the same way. No two clocks are ever compared. */
#include <netdb.h>
#include <poll.h>

#include "lib/base/log.h"
#include "server/control/internal.h"
#include "server/control/nodes/node_links.h"

#define LOOKS_IN_A_LEASE 30
#define REPLICA_LEASE_SHARE 3
/* For keepers to notice, and clocks to drift. */
#define FENCE_MARGIN_MS 2000
#define DISCOVERY_INTERVAL_MS 2000
#define COMPLAINT_INTERVAL_MS 60000

struct uuid liveness_self(struct control *control, int64_t *ret_until)
{
    scoped_lock(&control->lock);

    if (ret_until)
        *ret_until = control->self_until;
    return control->self;
}

bool liveness_is_leader(struct control *control)
{
    scoped_lock(&control->lock);
    return !control->node_connector || (control->leads && deadline_left(control->self_until));
}

int liveness_check_database(struct control *control, struct store *store, struct error *err)
{
    int64_t seen = control->heartbeat, found = 0;

    if (control->node_connector && store_get_heartbeat(store, &found, err) < 0)
        return error_pass(err);
    return found < seen ? error_say(err, ECANCELED, "the database has gone back in time") : 0;
}

/* For how long this replica has seen the same count under that key. */
static int64_t time_unchanged(json_t *before, json_t *now, const char *key, int64_t count)
{
    const json_t *seen = json_object_get(before, key);
    int64_t since = json_get_integer(seen, "count", -1) == count
                        ? json_get_integer(seen, "since", 0)
                        : clock_steady_ms();

    json_object_set_new(
        now, key, json_pack("{sI sI}", "count", (json_int_t)count, "since", (json_int_t)since));
    return clock_steady_ms() - since;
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
    /* It stands still while no node is up, or it could catch up before any has been compared. */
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

/* One that reaches no node lets the others give it up, or it would keep work from them. */
static bool is_stranded(struct control *control)
{
    scoped_lock(&control->lock);

    return !json_object_size(control->up_node_links) &&
           clock_steady_ms() - control->node_due > control->lease_ms;
}

static struct beat plan_beat(struct control *control)
{
    scoped_lock(&control->lock);

    return (struct beat){control->self, control->lease_ms, control->heartbeat,
                         json_object_size(control->up_node_links) > 0};
}

static int renew_self(struct control *control, struct error *err)
{
    struct beat beat = plan_beat(control);
    int64_t began = clock_steady_ms();

    if (is_stranded(control))
        return 0;
    if (commit_durably(control, write_beat, &beat, err) < 0)
        return error_pass(err);

    scoped_lock(&control->lock);
    if (beat.is_new && *control->self.text)
        log_warning("the other replicas had given this one up; it begins anew");
    control->self = beat.self;
    control->heartbeat = beat.heartbeat;
    control->rewinds += beat.is_rewound;
    control->self_until = began + control->lease_ms / REPLICA_LEASE_SHARE;
    return 0;
}

struct parting {
    const char *id;
    int64_t beat;
};

static int write_parting(struct store *store, void *context, struct error *err)
{
    const struct parting *parting = context;

    return store_remove_replica(store, parting->id, parting->beat, err);
}

static int check_replicas(struct control *control, json_t *seen, struct error *err)
{
    auto_json json_t *replicas = NULL;
    const char *id;
    json_t *replica;

    if (store_list_replicas(control->store, &replicas, err) < 0)
        return error_pass(err);
    json_object_foreach (replicas, id, replica) {
        struct parting parting = {id, json_get_integer(replica, "beat", 0)};
        int64_t lease_ms = json_get_integer(replica, "lease_ms", 0);

        if (lease_ms > control->longest_lease_ms)
            control->longest_lease_ms = lease_ms;
        if (time_unchanged(control->sightings, seen, id, parting.beat) <
            lease_ms / REPLICA_LEASE_SHARE + FENCE_MARGIN_MS)
            continue;
        log_warning("replica %s is gone; its operations are taken over", id);
        if (commit_durably(control, write_parting, &parting, err) < 0)
            return error_pass(err);
        control->needs_cleanup = true;
    }

    scoped_lock(&control->lock);
    control->leads =
        text_equal(json_object_iter_key(json_object_iter(replicas)), control->self.text);
    return 0;
}

struct turn {
    const struct node_row *node;
    enum node_status status;
};

static int write_turn(struct store *store, void *context, struct error *err)
{
    const struct turn *turn = context;
    int changed = store_turn_node(store, turn->node, turn->status, err);

    return changed > 0 && turn->status == NODE_LOST &&
                   lost_node_fail_sandboxes(store, turn->node->id.text, err) < 0
               ? error_pass(err)
               : changed;
}

/* 1 if nobody else had changed the node's status meanwhile. */
static int turn_to(struct control *control, const struct node_row *node, enum node_status status,
                   struct error *err)
{
    int changed = store_transact(control->store, TRANSACTION_DURABLE | TRANSACTION_ESSENTIAL,
                                 write_turn, &(struct turn){node, status}, err);

    store_sync(control->store);
    if (changed > 0)
        log_info("node %s (%s) is %s", node->id.text, node->name, node_status_name(status));
    return changed;
}

/* A node gets a while in each status, so that one replica which cannot reach it does not starve it
 * of the leases that the others give. */
static int check_node(struct control *control, const struct node_row *node, json_t *seen,
                      struct error *err)
{
    bool is_heard = node_link_is_up(control, node->id.text);

    if (node->status == NODE_LOST || (is_heard && node->status == NODE_READY))
        return 0;

    int64_t waited = time_unchanged(control->sightings, seen, node->id.text, node->turn);
    if (node->status == NODE_READY && waited >= control->lease_ms / REPLICA_LEASE_SHARE)
        return turn_to(control, node, NODE_SILENT, err);
    if (!is_heard && waited >= control->longest_lease_ms + FENCE_MARGIN_MS &&
        waited >= node->old_lease_ms + FENCE_MARGIN_MS)
        return turn_to(control, node, NODE_LOST, err);
    return 0;
}

int liveness_look(struct control *control, struct error *err)
{
    auto_json json_t *seen = json_object();
    auto_free struct node_row *nodes = NULL;
    int64_t began = clock_steady_ms();
    int count = 0;
    int result = renew_self(control, err) < 0 || check_replicas(control, seen, err) < 0 ||
                         (count = store_list_nodes(control->store, NULL, &nodes, err)) < 0
                     ? error_pass(err)
                     : 0;

    for (int i = 0; result >= 0 && i < count; i++)
        result = check_node(control, &nodes[i], seen, err);

    /* After a failure the counting starts again: others could not reach the database either. */
    json_decref(control->sightings);
    control->sightings = result < 0 ? NULL : take_pointer(seen);
    if (result < 0)
        return result;

    scoped_lock(&control->lock);
    free(control->liveness);
    control->liveness = take_pointer(nodes);
    control->liveness_count = count;
    control->liveness_at = began;
    return 0;
}

static void add_addresses(const char *name, json_t *addresses, bool *failed)
{
    const char *colon = strrchr(name, ':');
    size_t bracket = *name == '[';
    auto_free char *host = bytes_to_text(bytes_of(name + bracket, colon - name - 2 * bracket));
    struct addrinfo *found = NULL;
    int result =
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);

    *failed |= result != 0 && result != EAI_NONAME;
    for (const struct addrinfo *entry = found; entry; entry = entry->ai_next) {
        char number[INET6_ADDRSTRLEN];

        if (getnameinfo(entry->ai_addr, entry->ai_addrlen, number, sizeof(number), NULL, 0,
                        NI_NUMERICHOST) != 0)
            continue;
        auto_free char *address =
            text_format(entry->ai_family == AF_INET6 ? "[%s]%s" : "%s%s", number, colon);
        json_object_set_new(addresses, address, json_true());
    }
    if (found)
        freeaddrinfo(found);
}

/* On a thread of its own, since a slow resolver must not cost this replica its lease. */
static void *discover(void *argument)
{
    struct control *control = argument;
    auto_json json_t *addresses = json_object();
    struct error err;

    do {
        auto_json json_t *fresh = json_object();
        bool failed = false;

        for (size_t i = 0; i < json_array_size(control->node_names); i++)
            add_addresses(json_string_value(json_array_get(control->node_names, i)), fresh,
                          &failed);
        if (!failed)
            json_object_clear(addresses);
        json_object_update(addresses, fresh);
        if (node_links_watch(control, addresses, &err) < 0)
            log_warning("watch the nodes: %s", err.text);
    } while (io_wait(control->closing_fd, POLLIN, deadline_after(DISCOVERY_INTERVAL_MS)) ==
             -ETIMEDOUT);
    return NULL;
}

void *liveness_run(void *argument)
{
    struct control *control = argument;
    int64_t quiet_until = 0;
    pthread_t discoverer;
    struct error err;

    if (thread_start(discover, control, &discoverer) < 0)
        _exit(EXIT_FAILURE);
    while (io_wait(control->closing_fd, POLLIN,
                   deadline_after((int)(control->lease_ms / LOOKS_IN_A_LEASE))) == -ETIMEDOUT) {
        if (liveness_look(control, &err) < 0 && !deadline_left(quiet_until)) {
            log_warning("no lease can be renewed: %s", err.text);
            quiet_until = deadline_after(COMPLAINT_INTERVAL_MS);
        }
    }
    pthread_join(discoverer, NULL);
    return NULL;
}

static int read_node(struct store *store, const char *id, struct node_row *ret, struct error *err)
{
    auto_free struct node_row *found = NULL;
    int count = store_list_nodes(store, id, &found, err);

    if (count <= 0)
        return count < 0 ? count : error_say(err, ESTALE, "the node has been forgotten");
    *ret = *found;
    return 0;
}

struct greeting {
    const json_t *info;
    struct node_row *node;
};

static int write_greeting(struct store *store, void *context, struct error *err)
{
    const struct greeting *greeting = context;
    const char *id = json_get_text(greeting->info, "node", "");
    int64_t until = json_get_integer(greeting->info, "until_ms", 0);
    int64_t now = json_get_integer(greeting->info, "clock_ms", 0);
    int64_t heartbeat;

    if (raise_heartbeat(store, json_get_integer(greeting->info, "heartbeat", 0), 0, &heartbeat,
                        err) < 0 ||
        store_add_node(store, id, json_get_text(greeting->info, "name", ""),
                       now > 0 && until > now ? until - now : 0, err) < 0 ||
        read_node(store, id, greeting->node, err) < 0 ||
        (greeting->node->status == NODE_LOST &&
         store_turn_node(store, greeting->node, NODE_RETURNING, err) < 0))
        return error_pass(err);
    return read_node(store, id, greeting->node, err);
}

int liveness_greet(struct control *control, const json_t *info, struct node_row *ret,
                   struct error *err)
{
    return commit_durably(control, write_greeting, &(struct greeting){info, ret}, err);
}

int liveness_admit(struct control *control, const struct node_row *greeted, struct error *err)
{
    return greeted->status == NODE_READY ? 0 : turn_to(control, greeted, NODE_READY, err);
}

int liveness_grant(struct control *control, const char *node, int64_t *ret_until, struct error *err)
{
    struct node_row row = {.status = NODE_SILENT};

    pthread_mutex_lock(&control->lock);
    const struct node_row *known = liveness_find(control, node);
    int64_t seen_at = control->liveness_at;
    row = known ? *known : row;
    pthread_mutex_unlock(&control->lock);

    *ret_until = 0;
    if (row.status != NODE_READY) {
        seen_at = clock_steady_ms();
        if (read_node(control->store, node, &row, err) < 0)
            return err->code == ESTALE ? error_pass(err) : 0;
    }
    if (row.status == NODE_LOST || row.status == NODE_RETURNING)
        return error_say(err, ESTALE, "the node was given up as lost");
    if (row.status == NODE_READY || turn_to(control, &row, NODE_READY, err) > 0)
        *ret_until = seen_at + control->lease_ms;
    return 0;
}
