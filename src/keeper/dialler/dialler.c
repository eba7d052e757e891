#include "keeper/dialler/dialler.h"

#include <sys/queue.h>
#include <sys/socket.h>

#include "lib/base/thread.h"
#include "lib/policy/guard.h"
#include "lib/upstream/proxy.h"
#include "lib/upstream/upstream.h"
#include "protocol/gateway/packets.h"

struct dial {
    LIST_ENTRY(dial) siblings;
    struct dialler *dialler;
    char host[NAME_SIZE];
    bool is_name;
    int port;
    enum reading reading;   /* how much of the traffic the gateway reads */
    struct address address; /* the literal, or once connected the one that answered */
    bool has_address;       /* false if only the proxy can resolve the name */
    bool is_own;
    int reply_socket;
    int upstream; /* -1 unless connected */
};

struct dialler {
    pthread_mutex_t lock;
    bool abandoned; /* the last dial frees it */
    struct access access;
    struct operator_settings settings;
    struct arena settings_arena;
    LIST_HEAD(, dial) dials;
    int dial_count;
    struct traffic ended_traffic;
    int64_t connected_count;
};

struct dialler *dialler_new(void)
{
    struct dialler *dialler = alloc_zeroed(sizeof(*dialler));

    pthread_mutex_init(&dialler->lock, NULL);
    return dialler;
}

/* Lets go of the lock, and frees the dialler if nothing needs it any more. */
static void unlock_and_collect(struct dialler *dialler)
{
    bool unused = dialler->abandoned && !dialler->dial_count;

    pthread_mutex_unlock(&dialler->lock);
    if (!unused)
        return;
    arena_free(&dialler->settings_arena);
    pthread_mutex_destroy(&dialler->lock);
    free(dialler);
}

static struct target target_at(const struct dial *dial, const struct address *address)
{
    return (struct target){dial->is_name ? dial->host : NULL, address, dial->port};
}

/* address may be NULL. */
static int check_locked(const struct dial *dial, const struct address *address, bool is_own,
                        struct error *err)
{
    const struct dialler *dialler = dial->dialler;

    if (address)
        return guard_check(&dialler->access, &dialler->settings, target_at(dial, address), is_own,
                           err);

    struct verdict verdict = access_judge(&dialler->access, target_at(dial, NULL));
    return verdict.allowed ? 0 : error_say(err, EACCES, "%s", verdict.why);
}

/* A policy may have come since the dial began. */
static int check_again_locked(const struct dial *dial, struct error *err)
{
    struct target target = target_at(dial, dial->is_name ? NULL : &dial->address);

    if (check_locked(dial, dial->has_address ? &dial->address : NULL, dial->is_own, err) < 0)
        return error_pass(err);
    if (access_reading(&dial->dialler->access, target, false) > dial->reading)
        return error_say(err, ESTALE, "its requests must now be read");
    return 0;
}

static void tell(int reply_socket, enum packet_type type, const char *why)
{
    (void)packet_send(reply_socket, &(struct gateway_packet){type, {.why = why}}, -1, 0);
}

static void add_traffic(struct traffic *total, int socket)
{
    struct traffic traffic = upstream_traffic(socket);

    total->sent += traffic.sent;
    total->received += traffic.received;
}

static void end_locked(struct dial *dial, bool is_clean)
{
    if (dial->upstream >= 0) {
        add_traffic(&dial->dialler->ended_traffic, dial->upstream);
        if (is_clean)
            upstream_finish(dial->upstream);
        else
            upstream_reset(dial->upstream);
    }
    close_fd(&dial->upstream);
    (void)shutdown(dial->reply_socket, SHUT_RDWR);
}

/* A name that the rules refuse never reaches a resolver. */
static int find_addresses(struct dial *dial, struct addresses *ret, struct error *err)
{
    struct dialler *dialler = dial->dialler;

    *ret = (struct addresses){.list = {dial->address}, .count = 1};
    if (!dial->is_name)
        return 0;
    {
        scoped_lock(&dialler->lock);
        if (check_locked(dial, NULL, false, err) < 0)
            return error_pass(err);
        if (guard_resolve(&dialler->settings, dial->host, &ret->list[0]))
            return 0;
    }
    return upstream_resolve(dial->host, ret, err);
}

static int drop_forbidden(struct dial *dial, struct addresses *addresses, struct error *err)
{
    size_t kept = 0;

    (void)error_say(err, EHOSTUNREACH, "it has no address");
    for (size_t i = 0; i < addresses->count; i++) {
        bool is_own = upstream_is_own(&addresses->list[i]);
        scoped_lock(&dial->dialler->lock);
        if (check_locked(dial, &addresses->list[i], is_own, err) == 0)
            addresses->list[kept++] = addresses->list[i];
    }
    addresses->count = kept;
    return kept ? 0 : error_pass(err);
}

/* A copy, since a new policy may come meanwhile; or NULL. */
static const struct upstream_proxy *proxy_for(struct dial *dial, struct arena *arena)
{
    struct address pinned;

    scoped_lock(&dial->dialler->lock);
    const struct operator_settings *settings = &dial->dialler->settings;
    if (!settings->proxy || guard_resolve(settings, dial->host, &pinned))
        return NULL;

    struct upstream_proxy *copy = ARENA_NEW(arena, struct upstream_proxy);
    *copy = upstream_proxy_clone(settings->proxy, arena);
    return copy;
}

/* The proxy takes public addresses, and names that the host cannot resolve. */
static int connect_upstream(struct dial *dial, struct error *err)
{
    auto_arena struct arena arena = {0};
    const struct upstream_proxy *proxy = proxy_for(dial, &arena);
    struct addresses addresses;
    size_t winner = 0;

    if (find_addresses(dial, &addresses, err) < 0)
        return proxy && err->code == EHOSTUNREACH
                   ? proxy_connect(proxy, dial->host, dial->port, dial->reply_socket, err)
                   : error_pass(err);
    if (drop_forbidden(dial, &addresses, err) < 0)
        return error_pass(err);

    int upstream = proxy && address_is_public(&addresses.list[0])
                       ? proxy_connect(proxy, dial->host, dial->port, dial->reply_socket, err)
                       : upstream_connect(&addresses, dial->port, dial->reply_socket, &winner, err);
    dial->address = addresses.list[winner];
    dial->has_address = true;
    dial->is_own = upstream_is_own(&dial->address);
    return upstream;
}

static int connect_and_hand_over(struct dial *dial, struct error *err)
{
    auto_fd int upstream = connect_upstream(dial, err);

    if (upstream < 0)
        return error_pass(err);

    scoped_lock(&dial->dialler->lock);
    if (check_again_locked(dial, err) < 0)
        return error_pass(err);
    if (packet_send(dial->reply_socket, &(struct gateway_packet){PACKET_CONNECTED}, upstream, 0) <
        0)
        return error_say(err, ECANCELED, "it was given up");
    dial->upstream = take_fd(&upstream);
    dial->dialler->connected_count++;
    return 0;
}

static void forget(struct dial *dial, bool is_clean)
{
    struct dialler *dialler = dial->dialler;

    pthread_mutex_lock(&dialler->lock);
    end_locked(dial, is_clean);
    LIST_REMOVE(dial, siblings);
    dialler->dial_count--;
    close_fd(&dial->reply_socket);
    free(dial);
    unlock_and_collect(dialler);
}

static void *run_dial(void *argument)
{
    struct dial *dial = argument;
    auto_arena struct arena arena = {0};
    struct gateway_packet last_word = {0};
    struct error err;

    if (connect_and_hand_over(dial, &err) == 0)
        (void)packet_receive(dial->reply_socket, &arena, &last_word, NULL, FOREVER);
    else
        tell(dial->reply_socket,
             err.code == EACCES   ? PACKET_REFUSED
             : err.code == ESTALE ? PACKET_OUTDATED
                                  : PACKET_UNREACHABLE,
             err.text);
    forget(dial, last_word.type == PACKET_FINISHED);
    return NULL;
}

static int enrol(struct dial *dial, const char *host, struct error *err)
{
    struct dialler *dialler = dial->dialler;

    dial->is_name = !address_parse(host, &dial->address);
    if (!dial->is_name)
        address_format(&dial->address, dial->host);
    if (!dial->port || (dial->is_name && !name_parse(bytes_of_text(host), dial->host)))
        return error_say(err, EINVAL, "it is no destination");

    scoped_lock(&dialler->lock);
    if (dialler->dial_count >= access_connection_limit(&dialler->access))
        return error_say(err, EAGAIN, "the sandbox has %d connections open, the most that it may",
                         dialler->dial_count);
    LIST_INSERT_HEAD(&dialler->dials, dial, siblings);
    dialler->dial_count++;
    return 0;
}

void dialler_dial(struct dialler *dialler, const char *host, int port, enum reading reading,
                  int reply_socket)
{
    struct dial *dial = alloc_zeroed(sizeof(*dial));
    struct error err;

    *dial = (struct dial){.dialler = dialler,
                          .port = port,
                          .reading = reading,
                          .reply_socket = reply_socket,
                          .upstream = -1};
    if (enrol(dial, host, &err) < 0) {
        tell(reply_socket, PACKET_REFUSED, err.text);
        close_fd(&dial->reply_socket);
        free(dial);
    } else if (thread_start(run_dial, dial, NULL) < 0) {
        tell(reply_socket, PACKET_UNREACHABLE, "the host is out of threads");
        forget(dial, false);
    }
}

static void cut_if_forbidden_locked(struct dial *dial, const struct access *earlier)
{
    struct target target = target_at(dial, dial->is_name ? NULL : &dial->address);
    struct error why;

    if (check_again_locked(dial, &why) < 0)
        tell(dial->reply_socket, PACKET_CUT, why.text);
    else if (access_narrows(earlier, &dial->dialler->access, target))
        tell(dial->reply_socket, PACKET_CUT, "its rules or secrets have changed");
    else
        return;
    end_locked(dial, false);
}

void dialler_set_policy(struct dialler *dialler, struct access access,
                        const struct operator_settings *settings)
{
    struct dial *dial;

    scoped_lock(&dialler->lock);
    auto_access struct access earlier = dialler->access;
    arena_free(&dialler->settings_arena);
    dialler->access = access;
    dialler->settings = operator_settings_clone(settings, &dialler->settings_arena);
    LIST_FOREACH(dial, &dialler->dials, siblings)
    {
        if (dial->upstream >= 0)
            cut_if_forbidden_locked(dial, &earlier);
    }
}

struct network_counters dialler_counters(struct dialler *dialler)
{
    struct dial *dial;
    int active = 0;

    scoped_lock(&dialler->lock);
    struct traffic traffic = dialler->ended_traffic;
    LIST_FOREACH(dial, &dialler->dials, siblings)
    {
        if (dial->upstream >= 0) {
            add_traffic(&traffic, dial->upstream);
            active++;
        }
    }
    return (struct network_counters){traffic.sent, traffic.received, active,
                                     dialler->connected_count};
}

void dialler_free(struct dialler *dialler)
{
    struct dial *dial;

    if (!dialler)
        return;
    pthread_mutex_lock(&dialler->lock);
    access_free(&dialler->access);
    dialler->abandoned = true;
    LIST_FOREACH(dial, &dialler->dials, siblings)
    end_locked(dial, false);
    unlock_and_collect(dialler);
}
