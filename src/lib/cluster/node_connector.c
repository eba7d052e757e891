/* A thread shakes hands for each spare line, and one relays for each line in use. */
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
/* Leaves time for a new line after a spare that has died in silence. */
#define SPARE_TIMEOUT_MS 1000
/* A handshake takes milliseconds of CPU at both ends, so it lets the call at hand finish first. */
#define RESTOCK_DELAY_MS 25
#define SPARES_FOR_EACH 4

/* The spare lines to one node. */
struct stock {
    union socket_address address; /* first, as it is the key */
    struct node_node_connector *node_connector;
    struct line spares[SPARES_FOR_EACH];
    int count;
    int under_way;
    int goal;       /* for their sum; it rises whenever a call finds none */
    bool is_closed; /* the last handshake under way frees it */
};

struct node_node_connector {
    SSL_CTX *context;
    pthread_mutex_t lock;
    pthread_cond_t handshake_ended;
    void *stocks; /* a tree of search.h */
    int under_way;
};

static int dial(SSL_CTX *context, const union socket_address *address, int64_t deadline,
                struct line *line, struct error *err)
{
    int failure = 0;
    socklen_t size = sizeof(failure);

    line->fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (line->fd < 0 ||
        (connect(line->fd, &address->any, sizeof(*address)) < 0 && errno != EINPROGRESS))
        return error_say(err, errno, "%s", strerror(errno));
    if (io_wait(line->fd, POLLOUT, deadline) < 0)
        return error_say(err, ETIMEDOUT, "it does not answer");
    if (getsockopt(line->fd, SOL_SOCKET, SO_ERROR, &failure, &size) == 0 && failure)
        return error_say(err, failure, "%s", strerror(failure));
    return line_shake_hands(line, context, deadline, err);
}

static int by_address(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct sockaddr_in6));
}

/* These two need the dialler's lock. */
static struct stock *find_stock(struct node_node_connector *node_connector,
                                const union socket_address *address)
{
    struct stock **found = (struct stock **)tfind(address, &node_connector->stocks, by_address);

    return found ? *found : NULL;
}

static void close_stock(void *argument)
{
    struct stock *stock = argument;

    while (stock->count)
        line_close(&stock->spares[--stock->count]);
    stock->is_closed = true;
    if (!stock->under_way)
        free(stock);
}

static void *add_spare(void *argument)
{
    struct stock *stock = argument;
    struct node_node_connector *node_connector = stock->node_connector;
    struct line line = LINE_CLOSED;
    struct error ignored;

    clock_sleep_ms(RESTOCK_DELAY_MS);
    int result = dial(node_connector->context, &stock->address, deadline_after(CONNECT_TIMEOUT_MS),
                      &line, &ignored);
    scoped_lock(&node_connector->lock);

    if (result < 0)
        line_close(&line);
    else
        stock->spares[stock->count++] = line;
    stock->under_way--;
    if (stock->is_closed)
        close_stock(stock);
    node_connector->under_way--;
    pthread_cond_broadcast(&node_connector->handshake_ended);
    return NULL;
}

static void restock(struct node_node_connector *node_connector, const union socket_address *address)
{
    scoped_lock(&node_connector->lock);
    struct stock *stock = find_stock(node_connector, address);

    while (stock && stock->count + stock->under_way < stock->goal &&
           thread_start(add_spare, stock, NULL) == 0) {
        stock->under_way++;
        node_connector->under_way++;
    }
}

static bool take_spare(struct node_node_connector *node_connector,
                       const union socket_address *address, struct line *ret)
{
    scoped_lock(&node_connector->lock);
    struct stock *stock = find_stock(node_connector, address);

    if (stock && stock->count) {
        *ret = stock->spares[--stock->count];
        return true;
    }
    if (stock && stock->goal < SPARES_FOR_EACH)
        stock->goal++;
    return false;
}

static int greet(struct line *line, int64_t deadline, struct error *err)
{
    /* If the gate has refused the certificate and left, its reason is there to be read. */
    (void)line_send_greeting(line, deadline, err);
    return line_await_greeting(line, deadline, err);
}

static int open_line(struct node_node_connector *node_connector,
                     const union socket_address *address, struct line *line, struct error *err)
{
    int64_t deadline = deadline_after(CONNECT_TIMEOUT_MS);
    int64_t spares_deadline = deadline_after(SPARE_TIMEOUT_MS);

    while (deadline_left(spares_deadline) && take_spare(node_connector, address, line)) {
        if (greet(line, spares_deadline, err) == 0)
            return 0;
        line_close(line);
    }
    if (dial(node_connector->context, address, deadline, line, err) < 0)
        return error_pass(err);
    return greet(line, deadline, err);
}

struct passage {
    struct line line;
    int local;
};

static void passage_free(struct passage *passage)
{
    close_fd(&passage->local);
    line_close(&passage->line);
    free(passage);
}

static void *relay(void *argument)
{
    struct passage *passage = argument;

    line_relay(&passage->line, passage->local);
    passage_free(passage);
    return NULL;
}

static int start_relay(struct passage *passage, struct error *err)
{
    int ends[2];

    if (unix_pair(ends, err) < 0)
        return error_pass(err);
    auto_fd int callers_end = ends[0];
    passage->local = ends[1];

    int result = thread_start(relay, passage, NULL);
    return result < 0 ? error_set(err, result, "start a thread") : take_fd(&callers_end);
}

int node_node_connector_connect(struct node_node_connector *node_connector, const char *address,
                                struct error *err)
{
    union socket_address parsed;

    if (!listen_parse(address, &parsed))
        return error_say(err, EINVAL, "a node's address is IP:PORT, not \"%.64s\"", address);

    struct passage *passage = alloc_zeroed(sizeof(*passage));
    *passage = (struct passage){LINE_CLOSED, -1};
    int fd = open_line(node_connector, &parsed, &passage->line, err) < 0
                 ? error_refuse(err, EHOSTUNREACH, REASON_NODE_UNREACHABLE,
                                "cannot reach the node at %s: %s", address, err->text)
                 : start_relay(passage, err);
    if (fd < 0)
        passage_free(passage);
    else
        restock(node_connector, &parsed);
    return fd;
}

void node_node_connector_keep_spares(struct node_node_connector *node_connector,
                                     const char *address, bool keeps)
{
    union socket_address parsed;

    if (!listen_parse(address, &parsed))
        return;
    pthread_mutex_lock(&node_connector->lock);
    struct stock *stock = find_stock(node_connector, &parsed);
    if (stock && !keeps) {
        (void)tdelete(stock, &node_connector->stocks, by_address);
        close_stock(stock);
    } else if (!stock && keeps) {
        stock = alloc_zeroed(sizeof(*stock));
        *stock = (struct stock){parsed, node_connector, .goal = 1};
        if (!tsearch(stock, &node_connector->stocks, by_address))
            free(stock);
    }
    pthread_mutex_unlock(&node_connector->lock);
    restock(node_connector, &parsed);
}

int node_node_connector_new(struct bytes ca, struct bytes chain, struct bytes key,
                            struct node_node_connector **ret, struct error *err)
{
    auto_free struct node_node_connector *node_connector = alloc_zeroed(sizeof(*node_connector));

    if (trust_new(ROLE_SERVER, ca, chain, key, &node_connector->context, err) < 0)
        return error_pass(err);
    pthread_mutex_init(&node_connector->lock, NULL);
    condition_init(&node_connector->handshake_ended);
    *ret = take_pointer(node_connector);
    return 0;
}

void node_node_connector_free(struct node_node_connector *node_connector)
{
    if (!node_connector)
        return;
    pthread_mutex_lock(&node_connector->lock);
    tdestroy(node_connector->stocks, close_stock);
    while (node_connector->under_way)
        condition_wait(&node_connector->handshake_ended, &node_connector->lock, FOREVER);
    pthread_mutex_unlock(&node_connector->lock);
    SSL_CTX_free(node_connector->context);
    free(node_connector);
}
