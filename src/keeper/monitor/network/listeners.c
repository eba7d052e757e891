#include "keeper/monitor/network/listeners.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sched.h>

#include "lib/netns/namespace_child.h"
#include "protocol/gateway/packets.h"
#include "protocol/link/guest_machine.h"

#define PREDECESSOR_TIMEOUT_MS 3000
/* Frees the place of a connection that the guest has forgotten. */
#define KEEPALIVE_IDLE_SECONDS 300

struct request {
    struct namespaces namespaces;
    struct listeners *listeners;
};

/* In an adopted namespace, the last keeper's gateway may still be dying with the port in hand. */
static int bind_port(int socket, int port)
{
    struct sockaddr_in address = {AF_INET, htons(port), {inet_addr(GUEST_GATEWAY)}};
    int64_t deadline = deadline_after(PREDECESSOR_TIMEOUT_MS);

    while (bind(socket, (struct sockaddr *)&address, sizeof(address)) < 0) {
        if (errno != EADDRINUSE || !deadline_left(deadline))
            return -1;
        clock_sleep_ms(5);
    }
    return 0;
}

static const char *open_from_inside(void *argument)
{
    const struct request *request = argument;
    struct listeners *listeners = request->listeners;
    struct linger reset_on_close = {.l_onoff = 1};
    int idle = KEEPALIVE_IDLE_SECONDS;
    int on = 1;

    if ((request->namespaces.user >= 0 && setns(request->namespaces.user, CLONE_NEWUSER) < 0) ||
        setns(request->namespaces.net, CLONE_NEWNET) < 0)
        return "enter the sandbox's network namespace";
    listeners->tcp = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    listeners->dns = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    /* Accepted sockets inherit the options. */
    int tcp = listeners->tcp;
    if (tcp < 0 || listeners->dns < 0 ||
        setsockopt(tcp, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        setsockopt(tcp, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        setsockopt(tcp, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on)) < 0 ||
        setsockopt(tcp, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof(idle)) < 0 ||
        setsockopt(tcp, SOL_SOCKET, SO_LINGER, &reset_on_close, sizeof(reset_on_close)) < 0 ||
        bind_port(tcp, GATEWAY_PORT) < 0 || listen(tcp, GATEWAY_CONNECTION_LIMIT) < 0 ||
        bind_port(listeners->dns, GATEWAY_DNS_PORT) < 0)
        return "listen for the guest's traffic";
    return NULL;
}

int listeners_open(struct namespaces namespaces, struct listeners *ret, struct error *err)
{
    struct request request = {namespaces, ret};

    *ret = (struct listeners){-1, -1};
    return namespace_child_run(open_from_inside, &request, 0, err);
}
