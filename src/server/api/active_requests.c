#include "server/api/active_requests.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "lib/base/share.h"
#include "lib/base/thread.h"
#include "protocol/reasons.h"
#include "server/api/router.h"
#include "server/control/resources/permits.h"

#define RECHECK_INTERVAL_MS 200
/* A replica that cannot read the database does not learn of revocations. After so long, it cuts off
 * every request whose token can be revoked. */
#define STORE_OUTAGE_LIMIT_MS 5000
/* Of all connections, only the operator's token gets the last eighth. The last 32nd is for the
 * routes that need that token, and for health checks. */
#define OPERATOR_PART 8
#define RESERVED_PART 32

struct active_request {
    struct permit permit;
    struct http_exchange *http; /* NULL once the request has ended */
    bool is_checked;            /* since it began, or since a revocation last touched it */
    const char *cut_reason;
    int references;
    LIST_ENTRY(active_request) link;
};

struct active_requests {
    int64_t limit;
    pthread_t recheck_thread;

    pthread_mutex_t recheck_lock; /* for the next two */
    int64_t position;
    int64_t store_down_since_ms;

    pthread_mutex_t lock; /* for the rest, and for each request */
    LIST_HEAD(, active_request) list;
    int64_t total;
    struct hash_map counts; /* an int64_t for each project and each token that has a request */
};

/* The key under which a request counts against its token's share; the caller frees it. Requests
 * with no token share one key in each project. Each of the operator's sessions has a key of its
 * own, since those are handed to other people. */
static char *token_key(const struct permit *permit)
{
    return text_format("%s/%s/%s", permit->project, permit->credential.token.text,
                       credential_is_revocable(&permit->credential) ? "" : permit->session.text);
}

static int64_t count_of(const struct hash_map *counts, const char *key)
{
    const int64_t *count = hash_map_get(counts, key);

    return count ? *count : 0;
}

static void add_to_count(struct hash_map *counts, const char *key, int change)
{
    int64_t *count = hash_map_get(counts, key);

    if (!count) {
        count = alloc_zeroed(sizeof(*count));
        (void)hash_map_set(counts, key, count);
    }
    if ((*count += change) == 0)
        free(hash_map_remove(counts, key));
}

static void count(struct active_requests *active, const struct permit *permit, int change)
{
    auto_free char *key = token_key(permit);

    active->total += change;
    if (permit->is_operator)
        return;
    add_to_count(&active->counts, permit->project, change);
    add_to_count(&active->counts, key, change);
}

/* A token's requests count twice, so that it leaves room for the project's other tokens. */
static bool has_room(const struct active_requests *active, const struct api_request *request,
                     const struct permit *permit)
{
    auto_free char *key = token_key(permit);

    if (permit->is_operator)
        return (request->route && request->route->rights & FOR_OPERATOR) ||
               active->total < active->limit - active->limit / RESERVED_PART;
    return share_admits(count_of(&active->counts, permit->project) + count_of(&active->counts, key),
                        active->total, active->limit - active->limit / OPERATOR_PART);
}

static struct permit permit_of(const struct api_request *request, int port)
{
    const struct session_record *session = &request->session;
    struct permit permit = {.credential = request->caller.credential,
                            .session = session->id,
                            .session_ends_at_ms = session->expires_at_ms,
                            .sandbox = *session->id.text ? session->sandbox : request->sandbox,
                            .port = port,
                            .is_anonymous = !request->authorized,
                            .is_operator = request->caller.is_operator};

    text_set(permit.project, sizeof(permit.project), request->caller.project);
    return permit;
}

int active_requests_add(struct api_request *request, int port, struct error *err)
{
    struct active_requests *active = request->server->active;
    struct permit permit = permit_of(request, port);

    scoped_lock(&active->lock);
    if (!has_room(active, request, &permit))
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "this token or its project has its share of the server's %lld open "
                            "requests; close some streams",
                            (long long)active->limit);
    request->active = alloc_zeroed(sizeof(*request->active));
    *request->active = (struct active_request){permit, request->http, .references = 1};
    LIST_INSERT_HEAD(&active->list, request->active, link);
    count(active, &permit, 1);
    http_protect(request->http);
    return 0;
}

static void release(struct active_request *entry)
{
    if (--entry->references == 0)
        free(entry);
}

const char *active_requests_remove(struct api_request *request)
{
    struct active_requests *active = request->server->active;
    struct active_request *entry = take_pointer(request->active);

    if (!entry)
        return NULL;

    scoped_lock(&active->lock);
    const char *reason = entry->cut_reason;
    LIST_REMOVE(entry, link);
    count(active, &entry->permit, -1);
    entry->http = NULL;
    release(entry);
    return reason;
}

/* The caller holds the lock. */
static void cut(struct active_request *entry, const char *reason)
{
    if (!entry->http || entry->cut_reason)
        return;
    entry->cut_reason = reason;
    http_abort(entry->http);
}

static bool can_end(const struct permit *permit)
{
    return credential_is_revocable(&permit->credential) || *permit->session.text || permit->port;
}

/* Returns whether any request is left that a revocation could end. */
static bool cut_expired(struct active_requests *active)
{
    int64_t now = clock_wall_ms();
    struct active_request *entry;
    bool has_others = false;

    scoped_lock(&active->lock);
    LIST_FOREACH(entry, &active->list, link)
    {
        int64_t expiry = entry->permit.credential.expires_at_ms;

        if (expiry && expiry <= now)
            cut(entry, "expired");
        has_others |= can_end(&entry->permit) && !entry->cut_reason;
    }
    return has_others;
}

static void cut_revocable(struct active_requests *active)
{
    struct active_request *entry;

    scoped_lock(&active->lock);
    LIST_FOREACH(entry, &active->list, link)
    {
        if (credential_is_revocable(&entry->permit.credential))
            cut(entry, REASON_STORE_UNAVAILABLE);
    }
}

/* Fills the buffer with pointers to the requests whose permits must be checked in the database, and
 * takes a reference to each. Every request is checked at least once, since its token may have been
 * revoked after it was authorised and before it was added here. */
static void pick_unchecked(struct active_requests *active, const struct hash_map *subjects,
                           bool all, struct buffer *unchecked)
{
    struct active_request *entry;

    scoped_lock(&active->lock);
    LIST_FOREACH(entry, &active->list, link)
    {
        const struct permit *permit = &entry->permit;

        /* A token that is among the subjects is certainly revoked. Its requests, which may be
         * thousands, are cut off without a query each. */
        if (credential_is_revocable(&permit->credential) &&
            hash_map_has(subjects, permit->credential.token.text))
            cut(entry, "revoked");
        entry->is_checked &= !all && !permit_is_touched(permit, subjects);
        if (entry->is_checked || entry->cut_reason || !can_end(permit))
            continue;
        entry->references++;
        buffer_append(unchecked, bytes_of(&entry, sizeof(struct active_request *)));
    }
}

static void check_permits(struct api_server *server, const struct hash_map *subjects, bool all)
{
    struct active_requests *active = server->active;
    auto_buffer struct buffer unchecked = {0};
    bool store_answers = true;
    struct error err;

    pick_unchecked(active, subjects, all, &unchecked);
    for (size_t at = 0; at < unchecked.len; at += sizeof(struct active_request *)) {
        struct active_request *entry;

        memcpy(&entry, unchecked.ptr + at, sizeof(struct active_request *));
        int result =
            store_answers ? control_check_permit(server->control, &entry->permit, &err) : -EAGAIN;
        store_answers = result >= 0 || result == -EACCES;

        scoped_lock(&active->lock);
        if (result == -EACCES)
            cut(entry, error_is(&err, REASON_PORT_CLOSED) ? REASON_PORT_CLOSED : "revoked");
        entry->is_checked = store_answers;
        release(entry);
    }
}

void active_requests_recheck(struct api_server *server)
{
    struct active_requests *active = server->active;
    auto_hash_map struct hash_map subjects = {0};
    struct error err;

    scoped_lock(&active->recheck_lock);
    if (!cut_expired(active)) {
        active->store_down_since_ms = 0;
        return;
    }

    int64_t asked_at = clock_steady_ms();
    int has_gap = control_read_revocations(server->control, &active->position, &subjects, &err);
    if (has_gap >= 0) {
        active->store_down_since_ms = 0;
        check_permits(server, &subjects, has_gap);
        return;
    }
    active->store_down_since_ms =
        active->store_down_since_ms ? active->store_down_since_ms : asked_at;
    if (clock_steady_ms() - active->store_down_since_ms > STORE_OUTAGE_LIMIT_MS)
        cut_revocable(active);
}

static void *recheck_until_stop(void *argument)
{
    struct api_server *server = argument;

    while (io_wait(server->stop_fd, POLLIN, deadline_after(RECHECK_INTERVAL_MS)) == -ETIMEDOUT)
        active_requests_recheck(server);
    return NULL;
}

int active_requests_start(struct api_server *server, size_t limit, struct error *err)
{
    struct active_requests *active = server->active = alloc_zeroed(sizeof(*active));

    *active = (struct active_requests){(int64_t)limit, .recheck_lock = PTHREAD_MUTEX_INITIALIZER,
                                       .lock = PTHREAD_MUTEX_INITIALIZER};
    int result = thread_start(recheck_until_stop, server, &active->recheck_thread);
    return result < 0 ? error_set(err, result, "start a thread") : 0;
}

void active_requests_stop(struct api_server *server)
{
    (void)eventfd_write(server->stop_fd, 1);
    pthread_join(server->active->recheck_thread, NULL);
    hash_map_free(&server->active->counts);
    free(take_pointer(server->active));
}
