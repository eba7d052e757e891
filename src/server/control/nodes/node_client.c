#include "server/control/nodes/node_client.h"

#include "lib/base/unix_socket.h"
#include "lib/cluster/node_connector.h"

#define REFRESH_TIMEOUT_MS 2000

void node_client_await(struct control *control)
{
    struct node_links *links = control->nodes;
    scoped_lock(&links->lock);

    while (!links->up.count && condition_wait(&links->changed, &links->lock, links->due))
        continue;
}

int node_client_dial_address(struct control *control, const char *address, struct error *err)
{
    const struct node_links *links = control->nodes;

    return links->connector ? node_connector_connect(links->connector, address, err)
                            : unix_connect(links->socket_dir, NODE_SOCKET, err);
}

int node_client_dial(struct control *control, const char *node, struct error *err)
{
    char address[ADDRESS_SIZE] = "";

    if (!control->cluster)
        return node_client_dial_address(control, address, err);
    if (!node_link_next_address(control, node, address))
        return error_say(err, EHOSTUNREACH, "it does not answer");

    /* The link's own thread takes longer to notice that an address has failed. */
    int fd = node_client_dial_address(control, address, err);
    if (fd < 0 && node_link_next_address(control, node, address))
        return node_client_dial_address(control, address, err);
    return fd;
}

static uint64_t count_arrivals(struct node_links *links)
{
    scoped_lock(&links->lock);
    return links->arrivals;
}

/* The node may still count as up, if its link's thread has yet to notice that it is gone. So this
 * waits for a node to come up anew. */
static void await_arrival(struct node_links *links, const char *node, uint64_t arrivals)
{
    scoped_lock(&links->lock);
    const struct node_row *row = node_row_find(links, node);
    bool is_awaited = node_link_find(links, node) || (row && row->status != NODE_LOST);
    int64_t deadline = is_awaited ? deadline_after(NODE_GRACE_MS) : row ? 0 : links->due;

    while ((links->arrivals == arrivals || !node_link_find(links, node)) &&
           condition_wait(&links->changed, &links->lock, deadline))
        continue;
}

int node_client_connect(struct control *control, const char *node, struct error *err)
{
    uint64_t arrivals = count_arrivals(control->nodes);
    int fd = node_client_dial(control, node, err);

    if (fd >= 0)
        return fd;
    await_arrival(control->nodes, node, arrivals);
    fd = node_client_dial(control, node, err);
    if (fd < 0)
        return error_refuse(
            err, EAGAIN, REASON_NODE_UNAVAILABLE,
            "the node%s%s cannot be reached (%s); try again, or see the server's log",
            *node ? " " : "", node, strerror(err->code));
    return fd;
}

int node_client_stream(struct control *control, const char *node, struct rpc rpc, int timeout_ms,
                       struct error *err)
{
    auto_fd int fd = node_client_connect(control, node, err);

    if (fd < 0 || rpc_call(fd, rpc, timeout_ms, err) < 0)
        return error_pass(err);
    return take_fd(&fd);
}

int node_client_call(struct control *control, const char *node, struct rpc rpc, int timeout_ms,
                     struct error *err)
{
    auto_fd int fd = node_client_stream(control, node, rpc, timeout_ms, err);

    return fd < 0 ? fd : 0;
}

int node_client_call_if_up(struct control *control, const char *node, struct rpc rpc,
                           int timeout_ms, struct error *err)
{
    if (node_client_call(control, node, rpc, timeout_ms, err) == 0)
        return 1;
    return control->cluster && error_is(err, REASON_NODE_UNAVAILABLE) ? 0 : error_pass(err);
}

int node_client_call_all(struct control *control, struct rpc rpc, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct uuid_list nodes = node_links_list(control, &arena);

    FOR_EACH (node, nodes) {
        if (node_client_call_if_up(control, node->text, rpc, SLOW_CALL_TIMEOUT_MS, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int node_client_refresh(struct control *control, const char *node, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct node_info info = {0};

    if (node_client_call(control, node, rpc_node_info(NULL, &arena, &info), REFRESH_TIMEOUT_MS,
                         err) < 0)
        return error_pass(err);
    node_links_note_info(control, node, &info);
    return 0;
}

static const char *last_shortage(struct control *control, struct arena *arena)
{
    const struct node_info *info = node_link_info(control, "", arena);

    return info ? info->capacity.shortage : NULL;
}

/* The node is asked only if its last word was a shortage, so the usual create needs no call. */
int node_client_check_shortage(struct control *control, struct error *err)
{
    auto_arena struct arena arena = {0};

    if (!last_shortage(control, &arena) || node_client_refresh(control, "", err) < 0)
        return 0;

    const char *shortage = last_shortage(control, &arena);
    return shortage ? error_refuse(err, EAGAIN, REASON_NO_CAPACITY, "%s", shortage) : 0;
}
