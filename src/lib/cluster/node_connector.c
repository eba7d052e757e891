/* Each spare connection is opened by a thread of its own, and each connection in use has a thread
 * that relays its bytes. */
#include "lib/cluster/node_connector.h"

#include <openssl/ssl.h>
#include <poll.h>
#include <search.h>

#include "lib/base/thread.h"
#include "lib/base/unix_socket.h"
#include "lib/cluster/connection.h"
#include "lib/cluster/trust.h"
#include "lib/config/listen.h"
#include "protocol/reasons.h"

#define CONNECT_TIMEOUT_MS 3000
/* This leaves time for a new connection, if a spare one turns out to be dead. */
#define SPARE_TIMEOUT_MS 1000
/* A handshake takes milliseconds of CPU at both ends, so it waits for the present call to finish.
 */
#define REFILL_DELAY_MS 25
#define SPARES_FOR_EACH 4

/* The spare connections to one node. */
struct spare_pool {
    union socket_address address; /* first, as it is the key */
    struct node_connector *connector;
    struct node_connection spares[SPARES_FOR_EACH];
    int count;
    int under_way;
    int goal;       /* for count + under_way; it rises whenever a call finds no spare */
    bool is_closed; /* the last handshake under way frees it */
};

struct node_connector {
    SSL_CTX *context;
    pthread_mutex_t lock;
    pthread_cond_t handshake_ended;
    void *pools; /* a tree of search.h */
    int under_way;
};

static int connect_to(SSL_CTX *context, const union socket_address *address, int64_t deadline,
                      struct node_connection *connection, struct error *err)
{
    int failure = 0;
    socklen_t size = sizeof(failure);

    connection->fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection->fd < 0 ||
        (connect(connection->fd, &address->any, sizeof(*address)) < 0 && errno != EINPROGRESS))
        return error_say(err, errno, "%s", strerror(errno));
    if (io_wait(connection->fd, POLLOUT, deadline) < 0)
        return error_say(err, ETIMEDOUT, "it does not answer");
    if (getsockopt(connection->fd, SOL_SOCKET, SO_ERROR, &failure, &size) == 0 && failure)
        return error_say(err, failure, "%s", strerror(failure));
    return node_connection_handshake(connection, context, deadline, err);
}

static int by_address(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct sockaddr_in6));
}

/* The caller of these two holds the connector's lock. */
static struct spare_pool *find_pool(struct node_connector *connector,
                                    const union socket_address *address)
{
    struct spare_pool **found = (struct spare_pool **)tfind(address, &connector->pools, by_address);

    return found ? *found : NULL;
}

static void close_pool(void *argument)
{
    struct spare_pool *pool = argument;

    while (pool->count)
        node_connection_close(&pool->spares[--pool->count]);
    pool->is_closed = true;
    if (!pool->under_way)
        free(pool);
}

static void *add_spare(void *argument)
{
    struct spare_pool *pool = argument;
    struct node_connector *connector = pool->connector;
    struct node_connection connection = NODE_CONNECTION_CLOSED;
    struct error ignored;

    clock_sleep_ms(REFILL_DELAY_MS);
    int result = connect_to(connector->context, &pool->address, deadline_after(CONNECT_TIMEOUT_MS),
                            &connection, &ignored);
    scoped_lock(&connector->lock);

    if (result < 0)
        node_connection_close(&connection);
    else
        pool->spares[pool->count++] = connection;
    pool->under_way--;
    if (pool->is_closed)
        close_pool(pool);
    connector->under_way--;
    pthread_cond_broadcast(&connector->handshake_ended);
    return NULL;
}

static void refill_pool(struct node_connector *connector, const union socket_address *address)
{
    scoped_lock(&connector->lock);
    struct spare_pool *pool = find_pool(connector, address);

    while (pool && pool->count + pool->under_way < pool->goal &&
           thread_start(add_spare, pool, NULL) == 0) {
        pool->under_way++;
        connector->under_way++;
    }
}

static bool take_spare(struct node_connector *connector, const union socket_address *address,
                       struct node_connection *ret)
{
    scoped_lock(&connector->lock);
    struct spare_pool *pool = find_pool(connector, address);

    if (pool && pool->count) {
        *ret = pool->spares[--pool->count];
        return true;
    }
    if (pool && pool->goal < SPARES_FOR_EACH)
        pool->goal++;
    return false;
}

static int greet(struct node_connection *connection, int64_t deadline, struct error *err)
{
    /* A failure to send is ignored: if the node listener has refused the certificate and hung up,
     * reading gives its reason. */
    (void)node_connection_send_greeting(connection, deadline, err);
    return node_connection_await_greeting(connection, deadline, err);
}

static int open_connection(struct node_connector *connector, const union socket_address *address,
                           struct node_connection *connection, struct error *err)
{
    int64_t deadline = deadline_after(CONNECT_TIMEOUT_MS);
    int64_t spares_deadline = deadline_after(SPARE_TIMEOUT_MS);

    while (deadline_left(spares_deadline) && take_spare(connector, address, connection)) {
        if (greet(connection, spares_deadline, err) == 0)
            return 0;
        node_connection_close(connection);
    }
    if (connect_to(connector->context, address, deadline, connection, err) < 0)
        return error_pass(err);
    return greet(connection, deadline, err);
}

struct relayed_call {
    struct node_connection connection;
    int local;
};

static void relayed_call_free(struct relayed_call *relayed_call)
{
    close_fd(&relayed_call->local);
    node_connection_close(&relayed_call->connection);
    free(relayed_call);
}

static void *relay(void *argument)
{
    struct relayed_call *relayed_call = argument;

    node_connection_relay(&relayed_call->connection, relayed_call->local);
    relayed_call_free(relayed_call);
    return NULL;
}

static int start_relay(struct relayed_call *relayed_call, struct error *err)
{
    int ends[2];

    if (unix_pair(ends, err) < 0)
        return error_pass(err);
    auto_fd int callers_end = ends[0];
    relayed_call->local = ends[1];

    int result = thread_start(relay, relayed_call, NULL);
    return result < 0 ? error_set(err, result, "start a thread") : take_fd(&callers_end);
}

int node_connector_connect(struct node_connector *connector, const char *address, struct error *err)
{
    union socket_address parsed;

    if (!listen_parse(address, &parsed))
        return error_say(err, EINVAL, "a node's address is IP:PORT, not \"%.64s\"", address);

    struct relayed_call *relayed_call = alloc_zeroed(sizeof(*relayed_call));
    *relayed_call = (struct relayed_call){NODE_CONNECTION_CLOSED, -1};
    int fd = open_connection(connector, &parsed, &relayed_call->connection, err) < 0
                 ? error_refuse(err, EHOSTUNREACH, REASON_NODE_UNREACHABLE,
                                "cannot reach the node at %s: %s", address, err->text)
                 : start_relay(relayed_call, err);
    if (fd < 0)
        relayed_call_free(relayed_call);
    else
        refill_pool(connector, &parsed);
    return fd;
}

void node_connector_keep_spares(struct node_connector *connector, const char *address, bool keeps)
{
    union socket_address parsed;

    if (!listen_parse(address, &parsed))
        return;
    pthread_mutex_lock(&connector->lock);
    struct spare_pool *pool = find_pool(connector, &parsed);
    if (pool && !keeps) {
        (void)tdelete(pool, &connector->pools, by_address);
        close_pool(pool);
    } else if (!pool && keeps) {
        pool = alloc_zeroed(sizeof(*pool));
        *pool = (struct spare_pool){parsed, connector, .goal = 1};
        if (!tsearch(pool, &connector->pools, by_address))
            free(pool);
    }
    pthread_mutex_unlock(&connector->lock);
    refill_pool(connector, &parsed);
}

int node_connector_new(struct bytes ca, struct bytes chain, struct bytes key,
                       struct node_connector **ret, struct error *err)
{
    auto_free struct node_connector *connector = alloc_zeroed(sizeof(*connector));

    if (trust_new(ROLE_SERVER, ca, chain, key, &connector->context, err) < 0)
        return error_pass(err);
    pthread_mutex_init(&connector->lock, NULL);
    condition_init(&connector->handshake_ended);
    *ret = take_pointer(connector);
    return 0;
}

void node_connector_free(struct node_connector *connector)
{
    if (!connector)
        return;
    pthread_mutex_lock(&connector->lock);
    tdestroy(connector->pools, close_pool);
    while (connector->under_way)
        condition_wait(&connector->handshake_ended, &connector->lock, FOREVER);
    pthread_mutex_unlock(&connector->lock);
    SSL_CTX_free(connector->context);
    free(connector);
}
