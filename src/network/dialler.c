#include "network/dialler.h"

#include <sys/queue.h>
#include <sys/socket.h>

#include "base/thread.h"
#include "gateway/protocol.h"
#include "network/refusal_log.h"
#include "network/upstream.h"
#include "policy/guard.h"

struct dial {
    LIST_ENTRY(dial) siblings;
    struct dialler *dialler;
    char host[NAME_SIZE];
    bool is_name;
    int port;
    struct address address; /* the literal, or once connected the one that answered */
    bool is_own;
    int ticket;
    int upstream; /* -1 unless connected */
};

struct dialler {
    pthread_mutex_t lock;
    bool abandoned; /* the last dial frees it */
    struct rules rules;
    json_t *settings;
    LIST_HEAD(, dial) dials;
    int dial_count;
    struct traffic ended_traffic;
    int64_t connected_count;
    int64_t denied_count;
    struct refusal_log log;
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
    json_decref(dialler->settings);
    pthread_mutex_destroy(&dialler->lock);
    free(dialler);
}

static int check_locked(const struct dial *dial, const struct address *address, bool is_own,
                        struct error *err)
{
    struct target target = {dial->is_name ? dial->host : NULL, address, dial->port};

    return guard_check(&dial->dialler->rules, dial->dialler->settings, target, is_own, err);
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
    (void)shutdown(dial->ticket, SHUT_RDWR);
}

/* A name that the rules refuse never reaches a resolver. */
static int find_addresses(struct dial *dial, struct addresses *ret, struct error *err)
{
    struct dialler *dialler = dial->dialler;
    char why[RULE_TEXT_SIZE];

    *ret = (struct addresses){.list = {dial->address}, .count = 1};
    if (!dial->is_name)
        return 0;
    {
        scoped_lock(&dialler->lock);
        const struct rule *rule =
            rules_match(&dialler->rules, (struct target){dial->host, NULL, dial->port});
        if (!rule_allows(rule)) {
            rule_explain_refusal(rule, why);
            return error_say(err, EACCES, "%s", why);
        }
        if (guard_resolve(dialler->settings, dial->host, &ret->list[0]))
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

static int connect_and_hand_over(struct dial *dial, struct error *err)
{
    struct addresses addresses;
    size_t winner = 0;

    if (find_addresses(dial, &addresses, err) < 0 || drop_forbidden(dial, &addresses, err) < 0)
        return error_pass(err);

    auto_fd int upstream = upstream_connect(&addresses, dial->port, dial->ticket, &winner, err);
    if (upstream < 0)
        return error_pass(err);
    dial->address = addresses.list[winner];
    dial->is_own = upstream_is_own(&dial->address);

    /* The policy may have changed meanwhile. */
    scoped_lock(&dial->dialler->lock);
    if (check_locked(dial, &dial->address, dial->is_own, err) < 0)
        return error_pass(err);
    if (packet_send(dial->ticket, json_pack("{ss}", "type", "connected"), upstream, 0) < 0)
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
    close_fd(&dial->ticket);
    free(dial);
    unlock_and_collect(dialler);
}

static void *run_dial(void *argument)
{
    struct dial *dial = argument;
    auto_json json_t *last_word = NULL;
    struct error err;

    if (connect_and_hand_over(dial, &err) == 0) {
        (void)packet_receive(dial->ticket, &last_word, NULL, FOREVER);
    } else if (err.code == EACCES) {
        dialler_note_refusal(dial->dialler, dial->host, dial->port, err.text);
    } else if (err.code != ECANCELED) {
        scoped_lock(&dial->dialler->lock);
        refusal_log_write(&dial->dialler->log, "could not reach", dial->host, dial->port, err.text);
    }
    forget(dial, packet_is(last_word, "finished"));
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
    if (dialler->dial_count >= GATEWAY_CONNECTION_LIMIT)
        return error_say(err, EAGAIN, "the sandbox has %d connections open, the most that it can",
                         GATEWAY_CONNECTION_LIMIT);
    LIST_INSERT_HEAD(&dialler->dials, dial, siblings);
    dialler->dial_count++;
    return 0;
}

void dialler_dial(struct dialler *dialler, const char *host, int port, int ticket)
{
    struct dial *dial = alloc_zeroed(sizeof(*dial));
    struct error err;

    *dial = (struct dial){.dialler = dialler, .port = port, .ticket = ticket, .upstream = -1};
    if (enrol(dial, host, &err) < 0) {
        dialler_note_refusal(dialler, host, port, err.text);
        close_fd(&dial->ticket);
        free(dial);
    } else if (thread_start(run_dial, dial, NULL) < 0) {
        dialler_note_refusal(dialler, host, port, "the host is out of threads");
        forget(dial, false);
    }
}

void dialler_note_refusal(struct dialler *dialler, const char *host, int port, const char *why)
{
    scoped_lock(&dialler->lock);
    dialler->denied_count++;
    refusal_log_write(&dialler->log, "refused", host, port, why);
}

int dialler_set_policy(struct dialler *dialler, const json_t *rules, const json_t *settings,
                       struct error *err)
{
    struct rules loaded;
    struct error why;
    struct dial *dial;

    if (rules_load(rules, &loaded, err) < 0)
        return error_pass(err);

    scoped_lock(&dialler->lock);
    rules_free(&dialler->rules);
    json_decref(dialler->settings);
    dialler->rules = loaded;
    dialler->settings = json_deep_copy(settings);
    LIST_FOREACH(dial, &dialler->dials, siblings)
    {
        if (dial->upstream >= 0 && check_locked(dial, &dial->address, dial->is_own, &why) < 0) {
            refusal_log_write(&dialler->log, "cut", dial->host, dial->port, why.text);
            end_locked(dial, false);
        }
    }
    return 0;
}

json_t *dialler_counters(struct dialler *dialler)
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
    return json_pack("{sIsIsisIsI}", "tx_bytes", (json_int_t)traffic.sent, "rx_bytes",
                     (json_int_t)traffic.received, "active_connections", active,
                     "total_connections", (json_int_t)dialler->connected_count,
                     "denied_connections", (json_int_t)dialler->denied_count);
}

void dialler_free(struct dialler *dialler)
{
    struct dial *dial;

    if (!dialler)
        return;
    pthread_mutex_lock(&dialler->lock);
    rules_free(&dialler->rules);
    dialler->abandoned = true;
    LIST_FOREACH(dial, &dialler->dials, siblings)
    end_locked(dial, false);
    unlock_and_collect(dialler);
}
