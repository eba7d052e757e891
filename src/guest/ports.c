#include "guest/ports.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "lib/base/io.h"
#include "protocol/link/fields.h"
#include "protocol/link/guest_machine.h"
#include "protocol/link/port_ops.h"

#define CONNECT_TIMEOUT_MS 10000

/* A descriptor or a negative errno. */
static int connect_to(const char *host, uint16_t port)
{
    struct sockaddr_in ipv4 = {AF_INET, htons(port)};
    struct sockaddr_in6 ipv6 = {AF_INET6, htons(port)};
    bool is_ipv4 = inet_pton(AF_INET, host, &ipv4.sin_addr) == 1;
    auto_fd int fd =
        socket(is_ipv4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int failure = 0, on = 1;

    (void)inet_pton(AF_INET6, host, &ipv6.sin6_addr);
    if (fd < 0 || (connect(fd, is_ipv4 ? (struct sockaddr *)&ipv4 : (struct sockaddr *)&ipv6,
                           is_ipv4 ? sizeof(ipv4) : sizeof(ipv6)) < 0 &&
                   errno != EINPROGRESS))
        return -errno;
    if (io_wait(fd, POLLOUT, deadline_after(CONNECT_TIMEOUT_MS)) < 0)
        return -ETIMEDOUT;
    (void)getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)});
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    return failure ? -failure : take_fd(&fd);
}

static int serve_connect(struct stream *stream, struct bytes request, struct error *err)
{
    /* "localhost" means the first to some servers and the second to others. */
    static const char *const hosts[] = {"127.0.0.1", "::1", GUEST_ADDRESS};
    uint16_t port = (uint16_t)fields_integer(request, PORT_NUMBER, 0);
    auto_fd int fd = -1;

    for (size_t i = 0; fd < 0 && i < COUNT_OF(hosts); i++)
        fd = connect_to(hosts[i], port);
    if (fd < 0)
        return error_say(err, ECONNREFUSED, "no connection");
    if (stream_send(stream, MESSAGE_FIELDS, bytes_of(NULL, 0), FOREVER, err) < 0)
        return error_pass(err);
    stream_relay(stream, fd, FOREVER);
    return 0;
}

const struct link_handler port_handlers[] = {{LINK_PORT_CONNECT, serve_connect}, {0}};
