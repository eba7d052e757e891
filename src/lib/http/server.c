#include "lib/http/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "lib/base/log.h"
#include "lib/base/thread.h"

#define ACCEPT_BACKOFF_MS 50

struct client {
    struct server *server; /* NULL for a connection that is served alone */
    int fd;
    bool waiting; /* for a request, so nothing is lost if it is cut */
    _Atomic bool is_protected;
    bool dismissed;
    TAILQ_ENTRY(client) link;
};

struct server {
    struct http_service service;
    pthread_mutex_t lock;
    pthread_cond_t emptied;
    TAILQ_HEAD(, client) clients; /* the first has gone longest without a new request */
    size_t admitted;              /* clients that were not dismissed */
    bool stopping;
};

/* Returns false if the client's connection is to be closed. */
static bool set_waiting(struct client *client, bool waiting)
{
    struct server *server = client->server;

    if (!server)
        return true;
    scoped_lock(&server->lock);
    client->waiting = waiting;
    client->is_protected = false;
    TAILQ_REMOVE(&server->clients, client, link);
    TAILQ_INSERT_TAIL(&server->clients, client, link);
    return !client->dismissed && !server->stopping;
}

static void dismiss(struct client *client)
{
    if (!client->dismissed)
        client->server->admitted--;
    client->dismissed = true;
    (void)shutdown(client->fd, SHUT_RDWR);
}

/* Without chunks or a length, only a reset tells the client that the reply is not whole. */
static void reset_on_close(int fd)
{
    struct linger at_once = {.l_onoff = 1};

    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}

/* True if the connection can carry another. */
static bool serve_exchange(const struct http_service *service, struct client *client,
                           struct http_connection *connection)
{
    __attribute__((cleanup(http_exchange_end))) struct http_exchange exchange;
    struct error err;
    int result = http_exchange_begin(&exchange, connection, service->head_timeout_ms, &err);

    if (result == -ECONNRESET || !set_waiting(client, false))
        return false;
    if (result < 0) {
        int status = result == -EMSGSIZE ? 431 : result == -ETIMEDOUT ? 408 : 400;
        service->refuse(service->context, &exchange, status, err.text);
    } else {
        service->handle(service->context, &exchange);
    }

    if (exchange.reply_stage != REPLY_DONE) {
        if (exchange.head->is_http_1_0)
            reset_on_close(client->fd);
        return false;
    }
    if (!set_waiting(client, true))
        return false;
    if (!exchange.keep_alive)
        http_connection_linger(connection);
    return exchange.keep_alive;
}

static void serve_client(const struct http_service *service, struct client *client,
                         struct transport transport)
{
    struct http_connection connection = {transport, .is_protected = &client->is_protected};

    while (serve_exchange(service, client, &connection))
        continue;
    buffer_free(&connection.input);
}

void http_serve_transport(const struct http_service *service, struct transport transport)
{
    serve_client(service, &(struct client){.fd = transport.fd}, transport);
}

static void remove_client(struct client *client)
{
    struct server *server = client->server;
    scoped_lock(&server->lock);

    TAILQ_REMOVE(&server->clients, client, link);
    if (!client->dismissed)
        server->admitted--;
    close_fd(&client->fd);
    free(client);
    if (TAILQ_EMPTY(&server->clients))
        pthread_cond_signal(&server->emptied);
}

static bool is_from_loopback(int fd)
{
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
    } peer = {.ipv6 = {0}};
    const struct in6_addr *ipv6 = &peer.ipv6.sin6_addr;

    if (getpeername(fd, &peer.any, &(socklen_t){sizeof(peer)}) < 0)
        return false;
    if (peer.any.sa_family == AF_INET)
        return ntohl(peer.ipv4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(ipv6) ||
           (IN6_IS_ADDR_V4MAPPED(ipv6) && ipv6->s6_addr[12] == IN_LOOPBACKNET);
}

static void demand_tls(void *context, struct http_exchange *exchange)
{
    const struct http_service *service = context;

    exchange->keep_alive = false;
    service->refuse(service->context, exchange, 400, "this server speaks TLS; use https://");
}

static void refuse_without_tls(void *context, struct http_exchange *exchange, int status,
                               const char *why)
{
    demand_tls(context, exchange);
}

static void serve_socket(struct http_service *service, struct client *client)
{
    int64_t deadline = deadline_after(service->head_timeout_ms);
    struct transport transport = transport_of_socket(client->fd);

    if (service->tls && tls_is_offered(client->fd, deadline)) {
        if (!tls_accept(service->tls, client->fd, deadline, &transport))
            return;
        serve_client(service, client, transport);
        tls_free(&transport);
    } else if (service->tls && !is_from_loopback(client->fd)) {
        serve_client(&(struct http_service){service, demand_tls, refuse_without_tls,
                                            .head_timeout_ms = deadline_left(deadline)},
                     client, transport);
    } else {
        serve_client(service, client, transport);
    }
}

static void *run_client(void *argument)
{
    struct client *client = argument;

    serve_socket(&client->server->service, client);
    remove_client(client);
    return NULL;
}

/* Returns NULL if the server is full and no connection can be closed to make room. */
static struct client *admit(struct server *server, int fd)
{
    scoped_lock(&server->lock);

    for (struct client *other = TAILQ_FIRST(&server->clients);
         other && server->admitted >= server->service.connection_limit;
         other = TAILQ_NEXT(other, link))
        if (!other->is_protected)
            dismiss(other);
    if (server->admitted >= server->service.connection_limit)
        return NULL;

    struct client *client = alloc_zeroed(sizeof(*client));
    *client = (struct client){.server = server, .fd = fd, .waiting = true};
    TAILQ_INSERT_TAIL(&server->clients, client, link);
    server->admitted++;
    return client;
}

/* Runs on the accepting thread, so it waits for nothing. */
static void turn_away(const struct http_service *service, int fd)
{
    struct http_connection connection = {transport_of_socket(fd)};
    struct http_exchange exchange;
    struct error ignored;

    (void)http_exchange_begin(&exchange, &connection, 0, &ignored);
    exchange.keep_alive = false;
    exchange.stall_timeout_ms = 0;
    service->refuse(service->context, &exchange, 503,
                    "the server has too many open connections; try again shortly");
    http_exchange_end(&exchange);
    buffer_free(&connection.input);
}

static void set_option(int fd, int level, int option, int value)
{
    (void)setsockopt(fd, level, option, &value, sizeof(value));
}

static void accept_client(struct server *server, int listener)
{
    auto_fd int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
            log_warning("accept a connection: %m");
            clock_sleep_ms(ACCEPT_BACKOFF_MS);
        }
        return;
    }
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 30);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 10);

    struct client *client = admit(server, fd);
    if (!client) {
        turn_away(&server->service, fd);
        return;
    }
    (void)take_fd(&fd);
    if (thread_start(run_client, client, NULL) < 0) {
        turn_away(&server->service, client->fd);
        remove_client(client);
    }
}

/* True once every client has gone. */
static bool dismiss_and_wait(struct server *server, bool busy_ones_too, int timeout_ms)
{
    int64_t deadline = deadline_after(timeout_ms);
    scoped_lock(&server->lock);

    server->stopping = true;
    for (struct client *client = TAILQ_FIRST(&server->clients); client;
         client = TAILQ_NEXT(client, link))
        if (busy_ones_too || client->waiting)
            dismiss(client);
    while (!TAILQ_EMPTY(&server->clients) &&
           condition_wait(&server->emptied, &server->lock, deadline))
        continue;
    return TAILQ_EMPTY(&server->clients);
}

int http_serve(const struct http_service *service, int listener, int stop_fd, int grace_ms,
               struct error *err)
{
    struct pollfd watched[] = {{stop_fd, POLLIN}, {listener, POLLIN}};
    int result = io_set_nonblocking(listener);

    if (result < 0)
        return error_set(err, -result, "prepare the listening socket");
    struct server *server = alloc_zeroed(sizeof(*server));
    *server = (struct server){.service = *service, .lock = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&server->emptied);
    TAILQ_INIT(&server->clients);

    while (!watched[0].revents)
        if (poll(watched, COUNT_OF(watched), FOREVER) > 0 && !watched[0].revents)
            accept_client(server, listener);

    /* Threads that are left still use the server, and none of them can tell that it is the last, so
     * the server is then not freed. */
    if (!dismiss_and_wait(server, false, grace_ms) && !dismiss_and_wait(server, true, grace_ms))
        return error_say(err, EBUSY, "some requests were still being handled"); // NOLINT(*Malloc)
    free(server);
    return 0;
}
