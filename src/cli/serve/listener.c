#include "cli/serve/listener.h"

#include <sys/socket.h>

#include "lib/base/io.h"
#include "lib/config/listen.h"

#define DEFAULT_LISTEN "127.0.0.1:7420"
#define BIND_ATTEMPTS 10
#define BIND_RETRY_MS 10

static int listen_once(const union socket_address *address)
{
    auto_fd int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int on = 1;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind(fd, &address->any, sizeof(*address)) < 0 || listen(fd, SOMAXCONN) < 0)
        return -errno;
    return take_fd(&fd);
}

/* Binding is retried, since a server that is ending may release the home an instant before its
 * port. */
static int listen_on(union socket_address address, int port)
{
    listen_set_port(&address, port);
    int fd = listen_once(&address);

    for (int attempt = 1; fd == -EADDRINUSE && attempt < BIND_ATTEMPTS; attempt++) {
        clock_sleep_ms(BIND_RETRY_MS);
        fd = listen_once(&address);
    }
    return fd;
}

int listener_open(const char *setting, int last_port, char **ret_url, struct error *err)
{
    const char *wanted = setting ? setting : DEFAULT_LISTEN;
    union socket_address address;
    socklen_t size = sizeof(address);
    auto_fd int fd = -1;

    if (!listen_parse(wanted, &address))
        return error_say(err, EINVAL, "cannot listen on %s; give ADDRESS:PORT", wanted);

    bool any_port = !setting || listen_port(&address) == 0;
    if (any_port && last_port)
        fd = listen_on(address, last_port);
    if (fd < 0)
        fd = listen_on(address, listen_port(&address));
    if (fd == -EADDRINUSE && any_port)
        fd = listen_on(address, 0);
    if (fd < 0)
        return error_say(err, -fd, "cannot listen on %s: %s; choose another with --listen", wanted,
                         strerror(-fd));
    if (getsockname(fd, &address.any, &size) < 0)
        return error_set(err, errno, "listen on %s", wanted);
    *ret_url = listen_url(&address);
    return take_fd(&fd);
}
