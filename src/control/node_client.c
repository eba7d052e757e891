/* Calls to the node on behalf of a request, bridging the moments in which it restarts. */
#include "base/unix_socket.h"
#include "control/internal.h"
#include "wire/channel.h"

#define NODE_GRACE_MS 5000
#define QUICK_CALL_TIMEOUT_MS 30000
#define SLOW_CALL_TIMEOUT_MS (5 * 60 * 1000)

void node_client_set_up(struct control *control, bool up)
{
    scoped_lock(&control->lock);

    control->node_up = up;
    control->node_arrivals += up;
    control->node_due = deadline_after(NODE_GRACE_MS);
    pthread_cond_broadcast(&control->changed);
}

void node_client_await(struct control *control)
{
    scoped_lock(&control->lock);

    while (!control->node_up &&
           condition_wait(&control->changed, &control->lock, control->node_due))
        continue;
}

int node_client_connect(struct control *control, struct error *err)
{
    pthread_mutex_lock(&control->lock);
    uint64_t arrivals = control->node_arrivals;
    pthread_mutex_unlock(&control->lock);

    int fd = unix_connect(control->socket_dir, NODE_SOCKET, err);
    if (fd >= 0)
        return fd;

    /* The watcher may not have noticed the loss yet. */
    pthread_mutex_lock(&control->lock);
    int64_t deadline = control->node_up ? deadline_after(NODE_GRACE_MS) : control->node_due;
    while (control->node_arrivals == arrivals &&
           condition_wait(&control->changed, &control->lock, deadline))
        continue;
    pthread_mutex_unlock(&control->lock);

    fd = unix_connect(control->socket_dir, NODE_SOCKET, err);
    if (fd < 0)
        return error_refuse(err, EAGAIN, "node_unavailable",
                            "the node cannot be reached (%s); try again, or see the server's log",
                            strerror(err->code));
    return fd;
}

int node_client_stream(struct control *control, const char *call, json_t *arguments, int timeout_ms,
                       json_t **ret, struct error *err)
{
    auto_fd int fd = node_client_connect(control, err);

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
