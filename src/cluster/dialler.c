/* Each spare line has a thread that shakes hands, offers it for a while and then closes it. Each
 * line in use has one that relays. */
#include "cluster/dialler.h"

#include <openssl/ssl.h>
#include <poll.h>

#include "base/thread.h"
#include "base/unix_socket.h"
#include "cluster/line.h"
#include "cluster/trust.h"
#include "config/listen.h"

#define CONNECT_TIMEOUT_MS 3000
/* Leaves time for a new line after a spare that has died in silence. */
#define SPARE_TIMEOUT_MS 1000
#define SPARE_LIFETIME_MS 10000
/* A handshake takes milliseconds of CPU at both ends, so it lets the call at hand finish first. */
#define RESTOCK_DELAY_MS 25
#define SPARES_FOR_EACH 4
#define SPARE_LIMIT 256

struct spare {
    struct node_dialler *dialler;
    union socket_address address;
    struct line line; /* open from the handshake's end until it is taken */
    bool is_unwanted;
    bool is_awaited; /* a call is about to need it, and its handshake is under way */
    pthread_cond_t released;
    struct spare *next;
};

struct node_dialler {
    SSL_CTX *context;
    pthread_mutex_t lock;
    pthread_cond_t spares_changed;
    struct spare *spares; /* newest first */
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

static void *keep_spare(void *argument)
{
    auto_free struct spare *spare = argument;
    struct node_dialler *dialler = spare->dialler;
    struct line line = LINE_CLOSED;
    struct error ignored;

    if (!spare->is_awaited)
        clock_sleep_ms(RESTOCK_DELAY_MS);
    bool is_open = dial(dialler->context, &spare->address, deadline_after(CONNECT_TIMEOUT_MS),
                        &line, &ignored) == 0;
    int64_t expiry = deadline_after(SPARE_LIFETIME_MS);
    scoped_lock(&dialler->lock);

    spare->line = line;
    spare->is_awaited = false;
    pthread_cond_broadcast(&dialler->spares_changed);
    while (is_open && !spare->is_unwanted &&
           condition_wait(&spare->released, &dialler->lock, expiry))
        continue;
    line_close(&spare->line);

    struct spare **link = &dialler->spares;
    while (*link != spare)
        link = &(*link)->next;
    *link = spare->next;
    pthread_cond_broadcast(&dialler->spares_changed);
    return NULL;
}

static bool leads_to(const struct spare *spare, const union socket_address *address)
{
    return !spare->is_unwanted &&
           memcmp(&spare->address.v6, &address->v6, sizeof(address->v6)) == 0;
}

static void release(struct spare *spare)
{
    spare->is_unwanted = true;
    pthread_cond_signal(&spare->released);
}

/* Adds one for the line just used and one more, so that steady calls build up a stock. An urgent
 * wish is for one line, now. */
static void restock(struct node_dialler *dialler, const union socket_address *address,
                    bool is_urgent)
{
    int most = is_urgent ? 1 : SPARES_FOR_EACH;
    scoped_lock(&dialler->lock);
    int all = 0, own = 0;

    for (const struct spare *spare = dialler->spares; spare; spare = spare->next, all++)
        own += leads_to(spare, address) && (!is_urgent || spare->line.session || spare->is_awaited);
    for (int added = 0; added < 2 && own + added < most && all + added < SPARE_LIMIT; added++) {
        struct spare *spare = alloc_zeroed(sizeof(*spare));

        *spare = (struct spare){dialler, *address, LINE_CLOSED, .is_awaited = is_urgent,
                                .next = dialler->spares};
        condition_init(&spare->released);
        if (thread_start(keep_spare, spare, NULL) < 0) {
            free(spare);
            return;
        }
        dialler->spares = spare;
    }
}

/* The oldest that is open, or else one that is worth waiting for. */
static struct spare *find_spare(struct node_dialler *dialler, const union socket_address *address)
{
    struct spare *found = NULL;

    for (struct spare *spare = dialler->spares; spare; spare = spare->next) {
        if ((spare->line.session || (spare->is_awaited && !found)) && leads_to(spare, address))
            found = spare;
    }
    return found;
}

static bool take_spare(struct node_dialler *dialler, const union socket_address *address,
                       int64_t deadline, struct line *ret)
{
    scoped_lock(&dialler->lock);
    struct spare *found;

    while ((found = find_spare(dialler, address)) && found->is_awaited) {
        if (!condition_wait(&dialler->spares_changed, &dialler->lock, deadline))
            return false;
    }
    if (!found)
        return false;
    *ret = found->line;
    found->line = LINE_CLOSED;
    release(found);
    return true;
}

static int greet(struct line *line, int64_t deadline, struct error *err)
{
    /* If the gate has refused the certificate and left, its reason is there to be read. */
    (void)line_send_greeting(line, deadline, err);
    return line_await_greeting(line, deadline, err);
}

static int open_line(struct node_dialler *dialler, const union socket_address *address,
                     struct line *line, struct error *err)
{
    int64_t deadline = deadline_after(CONNECT_TIMEOUT_MS);
    int64_t spares_deadline = deadline_after(SPARE_TIMEOUT_MS);

    while (deadline_left(spares_deadline) && take_spare(dialler, address, spares_deadline, line)) {
        if (greet(line, spares_deadline, err) == 0)
            return 0;
        line_close(line);
    }
    if (dial(dialler->context, address, deadline, line, err) < 0)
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

int node_dialler_connect(struct node_dialler *dialler, const char *address, struct error *err)
{
    union socket_address parsed;

    if (!listen_parse(address, &parsed))
        return error_say(err, EINVAL, "a node's address is IP:PORT, not \"%.64s\"", address);

    struct passage *passage = alloc_zeroed(sizeof(*passage));
    *passage = (struct passage){LINE_CLOSED, -1};
    int fd = open_line(dialler, &parsed, &passage->line, err) < 0
                 ? error_refuse(err, EHOSTUNREACH, "node_unreachable",
                                "cannot reach the node at %s: %s", address, err->text)
                 : start_relay(passage, err);
    if (fd < 0)
        passage_free(passage);
    else
        restock(dialler, &parsed, false);
    return fd;
}

void node_dialler_expect(struct node_dialler *dialler, const char *address)
{
    union socket_address parsed;

    if (listen_parse(address, &parsed))
        restock(dialler, &parsed, true);
}

int node_dialler_new(struct bytes ca, struct bytes chain, struct bytes key,
                     struct node_dialler **ret, struct error *err)
{
    auto_free struct node_dialler *dialler = alloc_zeroed(sizeof(*dialler));

    if (trust_new(ROLE_SERVER, ca, chain, key, &dialler->context, err) < 0)
        return error_pass(err);
    pthread_mutex_init(&dialler->lock, NULL);
    condition_init(&dialler->spares_changed);
    *ret = take_pointer(dialler);
    return 0;
}

void node_dialler_free(struct node_dialler *dialler)
{
    if (!dialler)
        return;
    pthread_mutex_lock(&dialler->lock);
    for (struct spare *spare = dialler->spares; spare; spare = spare->next)
        release(spare);
    while (dialler->spares)
        condition_wait(&dialler->spares_changed, &dialler->lock, FOREVER);
    pthread_mutex_unlock(&dialler->lock);
    SSL_CTX_free(dialler->context);
    free(dialler);
}
