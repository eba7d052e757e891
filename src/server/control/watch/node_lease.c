#include "server/control/watch/node_lease.h"

#include "server/control/cluster/liveness.h"
#include "server/control/nodes/node_client.h"

#define RENEWALS_IN_A_LEASE 10

void node_lease_close(struct node_lease *lease)
{
    close_fd(&lease->fd);
}

int node_lease_greet(struct node_lease *lease, struct error *err)
{
    struct control *control = lease->link->control;
    auto_arena struct arena arena = {0};
    struct node_info info = {0};

    lease->rewinds = control->cluster->rewinds;
    lease->fd = node_client_dial_address(control, lease->link->address, err);
    if (lease->fd < 0 ||
        rpc_call(lease->fd, rpc_node_lease(NULL, &arena, &info), QUICK_CALL_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    if (!*info.node.text)
        return error_say(err, EPROTO, "the node has no id");
    if (!node_link_claim_id(lease->link, &info))
        return error_say(err, EEXIST,
                         "another node has its id, %s; end the one whose home is a copy",
                         info.node.text);
    return liveness_greet(control, &info, &lease->greeted, err);
}

int node_lease_admit(struct node_lease *lease, struct error *err)
{
    if (liveness_admit(lease->link->control, &lease->greeted, err) < 0)
        return error_pass(err);
    return node_lease_renew(lease, err);
}

static bool leads(struct cluster *cluster)
{
    scoped_lock(&cluster->lock);
    return cluster->leads;
}

/* until is a steady time of this host, or 0. The grant has it on the node's own clock, counted from
 * what that clock last read. */
static struct lease_grant make_grant(const struct node_link *link, int64_t until)
{
    struct cluster *cluster = link->control->cluster;
    struct node_links *links = link->control->nodes;
    struct lease_grant grant = {.heartbeat = cluster->heartbeat};
    bool is_leader = leads(cluster);

    scoped_lock(&links->lock);
    if (until)
        grant.until_ms = until + link->info.clock_ms - link->heard_at;
    /* One node is enough to keep the heartbeat in the bucket. */
    if (is_leader && links->up.first && text_equal(links->up.first->key, link->id.text))
        grant.store_every_ms = some_integer(cluster->lease_ms);
    return grant;
}

int node_lease_renew(struct node_lease *lease, struct error *err)
{
    struct control *control = lease->link->control;
    int lease_ms = (int)control->cluster->lease_ms;
    auto_arena struct arena arena = {0};
    struct node_info info = {0};
    int64_t until;

    if (liveness_grant(control, lease->link->id.text, &until, err) < 0)
        return error_pass(err);

    struct lease_grant grant = make_grant(lease->link, until);
    if (channel_send_message(lease->fd, lease_grant_message(&grant), QUICK_CALL_TIMEOUT_MS, err) <
            0 ||
        channel_await_reply(lease->fd, &arena, node_info_target(&info), lease_ms / 3, err) < 0)
        return error_pass(err);
    node_link_note_info(lease->link, &info);
    lease->renew_at = deadline_after(lease_ms / RENEWALS_IN_A_LEASE);
    return 0;
}

int node_lease_check_database(const struct node_lease *lease, struct error *err)
{
    if (lease->link->control->cluster->rewinds != lease->rewinds)
        return error_say(err, ESTALE, "the database has gone back in time");
    return 0;
}
