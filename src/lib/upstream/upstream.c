#include "lib/upstream/upstream.h"

#include <netdb.h>
#include <poll.h>
#include <resolv.h>

#include <linux/rtnetlink.h>
#include <linux/tcp.h>

#include "lib/upstream/netlink.h"

#define NEXT_ADDRESS_DELAY_MS 250
#define KEEPALIVE_IDLE_SECONDS 120

union endpoint {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

int upstream_resolve(const char *name, struct addresses *ret, struct error *err)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *found;

    /* The state is this thread's. A trailing dot would do the same, but hide /etc/hosts. */
    if (res_init() == 0)
        _res.options &= ~(RES_DNSRCH | RES_DEFNAMES);

    int failure = getaddrinfo(name, NULL, &hints, &found);
    if (failure)
        return error_say(err, EHOSTUNREACH, "the host cannot resolve it: %s",
                         gai_strerror(failure));
    ret->count = 0;
    for (struct addrinfo *at = found; at && ret->count < UPSTREAM_ADDRESS_LIMIT; at = at->ai_next) {
        union endpoint endpoint = {0};
        memcpy(&endpoint, at->ai_addr, min_size(at->ai_addrlen, sizeof(endpoint)));
        if (at->ai_family == AF_INET)
            ret->list[ret->count++] = address_of_ipv4(&endpoint.ipv4.sin_addr);
        else if (at->ai_family == AF_INET6)
            memcpy(&ret->list[ret->count++], &endpoint.ipv6.sin6_addr, sizeof(struct address));
    }
    freeaddrinfo(found);
    return 0;
}

static struct bytes on_wire(const struct address *address)
{
    size_t size = address_is_ipv4(address) ? sizeof(struct in_addr) : sizeof(struct in6_addr);

    return bytes_of(address->bytes + sizeof(address->bytes) - size, size);
}

bool upstream_is_own(const struct address *address)
{
    struct bytes destination = on_wire(address);
    struct rtmsg route = {.rtm_family = address_is_ipv4(address) ? AF_INET : AF_INET6,
                          .rtm_dst_len = destination.len * 8};
    auto_fd int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    struct netlink_batch batch = {0};

    mnl_attr_put(netlink_add(&batch, RTM_GETROUTE, 0, bytes_of(&route, sizeof(route))), RTA_DST,
                 destination.len, destination.ptr);

    int result = netlink_run(fd, &batch, &route, sizeof(route));
    if (result == -ENETUNREACH || result == -EHOSTUNREACH)
        return false;
    return result < 0 || route.rtm_type != RTN_UNICAST;
}

/* A socket that is connecting, or a negative errno. */
static int begin_connect(const struct address *address, int port)
{
    union endpoint to = {.ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    struct bytes host = on_wire(address);
    /* If the keeper dies, the server must not take a cut upload for a whole one. */
    struct linger reset_on_close = {.l_onoff = 1};
    int idle = KEEPALIVE_IDLE_SECONDS;
    int on = 1;

    if (address_is_ipv4(address)) {
        to.ipv4.sin_family = AF_INET;
        memcpy(&to.ipv4.sin_addr, host.ptr, host.len);
    } else {
        memcpy(&to.ipv6.sin6_addr, host.ptr, host.len);
    }

    auto_fd int fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof(idle)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset_on_close, sizeof(reset_on_close)) < 0 ||
        (connect(fd, &to.any, sizeof(to)) < 0 && errno != EINPROGRESS))
        return -errno;
    return take_fd(&fd);
}

/* Attempts overlap, so that one dead address, or dead IPv6, costs a moment and not a timeout. */
struct race {
    struct pollfd watches[1 + UPSTREAM_ADDRESS_LIMIT]; /* the first is for cancelling */
    size_t started;
    size_t running;
    int failure;
};

static void race_free(struct race *race)
{
    for (size_t i = 1; i <= race->started; i++)
        close_fd(&race->watches[i].fd);
}

static void start_attempt(struct race *race, const struct address *address, int port)
{
    int fd = begin_connect(address, port);

    race->watches[++race->started] = (struct pollfd){.fd = fd, .events = POLLOUT};
    race->running += fd >= 0;
    if (fd < 0 && !race->failure)
        race->failure = -fd;
}

static bool find_winner(struct race *race, size_t *ret_index)
{
    for (size_t i = 1; i <= race->started; i++) {
        struct pollfd *watch = &race->watches[i];
        socklen_t size = sizeof(race->failure);
        if (!watch->revents)
            continue;
        if (!(watch->revents & POLLERR)) {
            *ret_index = i - 1;
            return true;
        }
        (void)getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &race->failure, &size);
        close_fd(&watch->fd);
        race->running--;
    }
    return false;
}

int upstream_connect(const struct addresses *addresses, int port, int cancel, size_t *ret_index,
                     struct error *err)
{
    __attribute__((cleanup(race_free))) struct race race = {.watches = {{cancel, POLLIN}}};
    int64_t deadline = deadline_after(UPSTREAM_TIMEOUT_MS);

    while (race.running || race.started < addresses->count) {
        if (race.started < addresses->count)
            start_attempt(&race, &addresses->list[race.started], port);
        if (!race.running)
            continue;

        int wait =
            race.started < addresses->count ? NEXT_ADDRESS_DELAY_MS : deadline_left(deadline);
        int ready = poll(race.watches, 1 + race.started, wait);
        if (ready > 0 && race.watches[0].revents)
            return error_say(err, ECANCELED, "it was given up");
        if (ready > 0 && find_winner(&race, ret_index))
            return take_fd(&race.watches[1 + *ret_index].fd);
        if (!deadline_left(deadline))
            return error_set(err, ETIMEDOUT, "connect");
    }
    return error_set(err, race.failure, "connect");
}

struct traffic upstream_traffic(int socket)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof(info);

    (void)getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
    return (struct traffic){(int64_t)(info.tcpi_bytes_sent - info.tcpi_bytes_retrans) +
                                info.tcpi_notsent_bytes,
                            (int64_t)info.tcpi_bytes_received};
}

void upstream_finish(int socket)
{
    struct linger off = {0};

    (void)setsockopt(socket, SOL_SOCKET, SO_LINGER, &off, sizeof(off));
    (void)shutdown(socket, SHUT_RDWR);
}

void upstream_reset(int socket)
{
    struct sockaddr nowhere = {.sa_family = AF_UNSPEC};

    if (connect(socket, &nowhere, sizeof(nowhere)) < 0)
        (void)shutdown(socket, SHUT_RDWR);
}
