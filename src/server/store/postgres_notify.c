/* Announcements between replicas, by NOTIFY and LISTEN. One connection both sends and listens, so a
 * replica recognises its own announcements by their sender. An empty announcement says that its
 * sender has dropped some. */
#include <poll.h>
#include <sys/eventfd.h>

#include "server/store/postgres.h"

#define QUEUE_LIMIT 4096
#define RECONNECT_PAUSE_MS 250

struct notifier {
    const char *url;
    struct connection connection;
    pthread_t thread;
    int wake_fd;

    pthread_mutex_t lock;
    struct text_list queue;
    struct arena queue_arena;
    bool has_dropped;
    store_hearer hear;
    void *context;
    bool closing;
};

void notifier_announce(struct store *base, const char *message)
{
    struct notifier *notifier = postgres_of(base)->notifier;
    scoped_lock(&notifier->lock);

    if (notifier->queue.count < QUEUE_LIMIT && strlen(message) < ANNOUNCEMENT_SIZE)
        text_list_add(&notifier->queue_arena, &notifier->queue, message);
    else
        notifier->has_dropped = true;
    (void)eventfd_write(notifier->wake_fd, 1);
}

int notifier_listen(struct store *base, store_hearer hear, void *context, struct error *err)
{
    struct notifier *notifier = postgres_of(base)->notifier;
    scoped_lock(&notifier->lock);

    if (notifier->hear)
        return error_say(err, EBUSY, "the store has a listener already");
    notifier->hear = hear;
    notifier->context = context;
    return 0;
}

static void tell(struct notifier *notifier, const char *message)
{
    pthread_mutex_lock(&notifier->lock);
    store_hearer hear = notifier->hear;
    pthread_mutex_unlock(&notifier->lock);
    if (hear)
        hear(notifier->context, message);
}

static int subscribe(struct notifier *notifier, struct error *err)
{
    if (connection_ensure(&notifier->connection, notifier->url, err) == 0 &&
        connection_script(&notifier->connection, "LISTEN berth", ANSWER_TIMEOUT_MS, err) == 0)
        return 0;
    connection_close(&notifier->connection);
    return error_pass(err);
}

static struct text_list take_queue(struct notifier *notifier, struct arena *arena)
{
    scoped_lock(&notifier->lock);
    struct text_list messages = notifier->queue;

    arena_take(arena, &notifier->queue_arena);
    if (notifier->has_dropped)
        text_list_add(arena, &messages, "");
    notifier->has_dropped = false;
    notifier->queue = (struct text_list){0};
    return messages;
}

static void send_queue(struct notifier *notifier)
{
    auto_arena struct arena arena = {0};
    struct text_list messages = take_queue(notifier, &arena);
    struct query query = {
        "SELECT pg_notify('berth', value), set_config('synchronous_commit', 'off', true)"
        " FROM json_array_elements_text(CAST($1 AS JSON))",
        VALUES(JSON(text_list_message(&messages)))};
    struct error ignored;

    if (messages.count == 0 ||
        connection_run(&notifier->connection, &query, 1, NULL, &ignored) == 0)
        return;
    connection_close(&notifier->connection);
    scoped_lock(&notifier->lock);
    notifier->has_dropped = true;
}

static void receive(struct notifier *notifier)
{
    PGconn *raw = notifier->connection.raw;

    if (!PQconsumeInput(raw)) {
        connection_close(&notifier->connection);
        return;
    }
    for (PGnotify *notice; (notice = PQnotifies(raw)); PQfreemem(notice)) {
        if (notice->be_pid != PQbackendPID(raw))
            tell(notifier, *notice->extra ? notice->extra : NULL);
    }
}

/* False when the store is closing. */
static bool wait_for_work(struct notifier *notifier)
{
    struct pollfd watched[] = {{notifier->wake_fd, POLLIN},
                               {PQsocket(notifier->connection.raw), POLLIN}};
    eventfd_t ignored;

    if (notifier->connection.raw)
        (void)poll(watched, COUNT_OF(watched), FOREVER);
    else
        clock_sleep_ms(RECONNECT_PAUSE_MS);
    (void)eventfd_read(notifier->wake_fd, &ignored);

    scoped_lock(&notifier->lock);
    return !notifier->closing;
}

static void *notifier_run(void *argument)
{
    struct notifier *notifier = argument;
    struct error ignored;

    while (wait_for_work(notifier)) {
        if (!notifier->connection.raw && subscribe(notifier, &ignored) == 0)
            tell(notifier, NULL);
        if (notifier->connection.raw)
            send_queue(notifier);
        if (notifier->connection.raw)
            receive(notifier);
    }
    if (notifier->connection.raw)
        send_queue(notifier);
    return NULL;
}

static void notifier_free(struct notifier *notifier)
{
    connection_close(&notifier->connection);
    close_fd(&notifier->wake_fd);
    arena_free(&notifier->queue_arena);
    free(notifier);
}

int notifier_start(struct postgres *store, struct error *err)
{
    struct notifier *notifier = alloc_zeroed(sizeof(*notifier));

    notifier->url = store->url;
    pthread_mutex_init(&notifier->lock, NULL);
    /* The count starts at 1, so that the thread at once reads what came with the answer to LISTEN.
     */
    notifier->wake_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);

    int result =
        notifier->wake_fd < 0 ? error_set(err, errno, "make an eventfd") : subscribe(notifier, err);
    if (result == 0 && (result = thread_start(notifier_run, notifier, &notifier->thread)) < 0)
        result = error_set(err, result, "start a thread");
    if (result < 0)
        notifier_free(notifier);
    else
        store->notifier = notifier;
    return result;
}

void notifier_stop(struct postgres *store)
{
    struct notifier *notifier = store->notifier;

    if (!notifier)
        return;
    pthread_mutex_lock(&notifier->lock);
    notifier->closing = true;
    pthread_mutex_unlock(&notifier->lock);
    (void)eventfd_write(notifier->wake_fd, 1);
    pthread_join(notifier->thread, NULL);
    notifier_free(take_pointer(store->notifier));
}
