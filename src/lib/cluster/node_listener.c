#include "lib/cluster/node_listener.h"

#include <stdatomic.h>

#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "lib/base/unix_socket.h"
#include "lib/cluster/connection.h"

#define CONNECTION_LIMIT 8192
#define HANDSHAKE_TIMEOUT_MS 5000
#define WARNING_INTERVAL_MS 10000
#define OUT_OF_DESCRIPTORS_PAUSE_MS 100

static struct {
    SSL_CTX *context;
    int socket_dir;
    _Atomic int open_count;
    _Atomic int64_t quiet_until;
} node_listener;

/* Anyone who can reach the port can cause these, so at most one is logged in each interval. */
static void warn_of_refusal(const char *cause)
{
    int64_t quiet_until = node_listener.quiet_until;

    if (clock_steady_ms() >= quiet_until &&
        atomic_compare_exchange_strong(&node_listener.quiet_until, &quiet_until,
                                       deadline_after(WARNING_INTERVAL_MS)))
        log_warning("refused a connection: %s", cause);
}

static void serve(int fd)
{
    auto_node_connection struct node_connection connection = {fd};
    struct error err;

    /* The greeting needs no timeout: only a server gets past the handshake, and keepalive ends the
     * spare connections of a server that is gone. */
    if (node_connection_handshake(&connection, node_listener.context,
                                  deadline_after(HANDSHAKE_TIMEOUT_MS), &err) < 0 ||
        node_connection_await_greeting(&connection, FOREVER, &err) < 0) {
        /* Probes and unused spares just hang up. */
        if (err.code != ECONNRESET)
            warn_of_refusal(err.text);
        return;
    }

    auto_fd int node = unix_connect(node_listener.socket_dir, "node.sock", &err);
    if (node < 0)
        warn_of_refusal(err.text);
    else if (node_connection_send_greeting(&connection, deadline_after(HANDSHAKE_TIMEOUT_MS),
                                           &err) == 0)
        node_connection_relay(&connection, node);
}

static void *serve_and_leave(void *argument)
{
    serve((int)(intptr_t)argument);
    node_listener.open_count--;
    return NULL;
}

void node_listener_run(int listener, int socket_dir, SSL_CTX *context)
{
    node_listener.context = context;
    node_listener.socket_dir = socket_dir;
    for (;;) {
        int fd = unix_accept(listener, FOREVER);

        if (fd < 0) {
            clock_sleep_ms(OUT_OF_DESCRIPTORS_PAUSE_MS);
        } else if (++node_listener.open_count > CONNECTION_LIMIT ||
                   thread_start(serve_and_leave, (void *)(intptr_t)fd, NULL) < 0) {
            warn_of_refusal("too many are open; the limit is 8,192");
            node_listener.open_count--;
            close_fd(&fd);
        }
    }
}
