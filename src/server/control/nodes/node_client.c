/* Calls to a node on behalf of a request, bridging the moments in which it restarts. */
#include "lib/base/unix_socket.h"
#include "lib/cluster/node_connector.h"
#include "protocol/codec/untyped_call.h"
#include "server/control/internal.h"
#include "server/control/nodes/node_links.h"

#define QUICK_CALL_TIMEOUT_MS 30000

void node_client_await(struct control *control)
{
    scoped_lock(&control->lock);

    while (!json_object_size(control->up_node_links) &&
           condition_wait(&control->changed, &control->lock, control->node_due))
        continue;
}

int node_client_dial_address(struct control *control, const char *address, struct error *err)
{
    return control->node_connector
               ? node_node_connector_connect(control->node_connector, address, err)
               : unix_connect(control->socket_dir, NODE_SOCKET, err);
}

int node_client_dial(struct control *control, const char *node, struct error *err)
{
    char address[ADDRESS_SIZE] = "";

    if (control->node_connector && !node_link_next_address(control, node, address))
        return error_say(err, EHOSTUNREACH, "it does not answer");

    /* The watcher takes longer to notice that an address has failed. */
    int fd = node_client_dial_address(control, address, err);
    if (fd < 0 && control->node_connector && node_link_next_address(control, node, address))
        return node_client_dial_address(control, address, err);
    return fd;
}

/* The watcher may not have noticed the loss yet. */
static void await_arrival(struct control *control, const char *node, uint64_t arrivals)
{
    scoped_lock(&control->lock);
    const struct node_row *row = liveness_find(control, node);
    bool is_awaited = node_link_find(control, node) || (row && row->status != NODE_LOST);
    int64_t deadline = is_awaited ? deadline_after(NODE_GRACE_MS) : row ? 0 : control->node_due;

    while ((control->node_arrivals == arrivals || !node_link_find(control, node)) &&
           condition_wait(&control->changed, &control->lock, deadline))
        continue;
}

int node_client_connect(struct control *control, const json_t *arguments, struct error *err)
{
    struct uuid node = {0};

    if (control->node_connector && placement_route(control, arguments, &node, err) < 0)
        return error_pass(err);
    pthread_mutex_lock(&control->lock);
    uint64_t arrivals = control->node_arrivals;
    pthread_mutex_unlock(&control->lock);

    int fd = node_client_dial(control, node.text, err);
    if (fd >= 0)
        return fd;
    await_arrival(control, node.text, arrivals);
    fd = node_client_dial(control, node.text, err);
    if (fd < 0)
        return error_refuse(
            err, EAGAIN, REASON_NODE_UNAVAILABLE,
            "the node%s%s cannot be reached (%s); try again, or see the server's log",
            *node.text ? " " : "", node.text, strerror(err->code));
    return fd;
}

int node_client_stream(struct control *control, const char *call, json_t *arguments, int timeout_ms,
                       json_t **ret, struct error *err)
{
    auto_fd int fd = node_client_connect(control, arguments, err);

    if (fd < 0 || channel_call(fd, call, arguments, ret, timeout_ms, err) < 0)
        return error_pass(err);
    return take_fd(&fd);
}

int node_client_call(struct control *control, const char *call, json_t *arguments, json_t **ret,
                     struct error *err)
{
    auto_fd int fd = node_client_stream(control, call, arguments, QUICK_CALL_TIMEOUT_MS, ret, err);

    return fd < 0 ? fd : 0;
}

int node_client_slow_call(struct control *control, const char *call, json_t *arguments,
                          json_t **ret, struct error *err)
{
    auto_fd int fd = node_client_stream(control, call, arguments, SLOW_CALL_TIMEOUT_MS, ret, err);

    return fd < 0 ? fd : 0;
}

int node_client_call_all(struct control *control, const char *call, const json_t *arguments,
                         int timeout_ms, json_t **ret, struct error *err)
{
    auto_json json_t *nodes =
        control->node_connector ? node_links_list(control) : json_pack("[s]", "");
    auto_json json_t *results = json_object();
    json_t *node;
    size_t i;

    json_array_foreach (nodes, i, node) {
        auto_json json_t *request = json_pack("{sO}", "node", node);
        json_t *result = NULL;

        json_object_update_missing(request, (json_t *)arguments);
        auto_fd int fd = node_client_stream(control, call, request, timeout_ms, &result, err);
        if (fd < 0 && !(control->node_connector && error_is(err, REASON_NODE_UNAVAILABLE)))
            return fd;
        (void)json_object_set_new(results, json_string_value(node), result);
    }
    if (ret)
        *ret = take_pointer(results);
    return 0;
}
