/* Announcements between replicas. One connection both sends and listens, so a replica knows its own
 * by their sender. An empty one says that its sender has dropped some. */
#include <poll.h>
#include <sys/eventfd.h>

#include "server/store/postgres.h"

#define QUEUE_LIMIT 4096
#define RECONNECT_PAUSE_MS 250

struct news {
    const char *url;
    struct connection connection;
    pthread_t thread;
    int wake_fd;

    pthread_mutex_t lock;
    json_t *queue;
    bool has_dropped;
    store_hearer hear;
    void *context;
    bool closing;
};

void news_announce(struct store *base, const char *message)
{
    struct news *news = postgres_of(base)->news;
    scoped_lock(&news->lock);

    if (json_array_size(news->queue) < QUEUE_LIMIT && strlen(message) < ANNOUNCEMENT_SIZE)
        json_array_append_new(news->queue, json_from_bytes(bytes_of_text(message)));
    else
        news->has_dropped = true;
    (void)eventfd_write(news->wake_fd, 1);
}

int news_listen(struct store *base, store_hearer hear, void *context, struct error *err)
{
    struct news *news = postgres_of(base)->news;
    scoped_lock(&news->lock);

    if (news->hear)
        return error_say(err, EBUSY, "the store has a listener already");
    news->hear = hear;
    news->context = context;
    return 0;
}

static void tell(struct news *news, const char *message)
{
    pthread_mutex_lock(&news->lock);
    store_hearer hear = news->hear;
    pthread_mutex_unlock(&news->lock);
    if (hear)
        hear(news->context, message);
}

static int subscribe(struct news *news, struct error *err)
{
    if (connection_ensure(&news->connection, news->url, err) == 0 &&
        connection_script(&news->connection, "LISTEN berth", ANSWER_TIMEOUT_MS, err) == 0)
        return 0;
    connection_close(&news->connection);
    return error_pass(err);
}

static json_t *take_queue(struct news *news)
{
    scoped_lock(&news->lock);
    json_t *messages = news->queue;

    if (news->has_dropped)
        json_array_append_new(messages, json_string(""));
    news->has_dropped = false;
    news->queue = json_array();
    return messages;
}

static void send_queue(struct news *news)
{
    auto_json json_t *messages = take_queue(news);
    struct query query = {
        "SELECT pg_notify('berth', value), set_config('synchronous_commit', 'off', true)"
        " FROM json_array_elements_text(CAST($1 AS JSON))",
        VALUES(JSON(messages))};
    struct error ignored;

    if (json_array_size(messages) == 0 ||
        connection_run(&news->connection, &query, 1, NULL, &ignored) == 0)
        return;
    connection_close(&news->connection);
    scoped_lock(&news->lock);
    news->has_dropped = true;
}

static void receive(struct news *news)
{
    PGconn *raw = news->connection.raw;

    if (!PQconsumeInput(raw)) {
        connection_close(&news->connection);
        return;
    }
    for (PGnotify *notice; (notice = PQnotifies(raw)); PQfreemem(notice)) {
        if (notice->be_pid != PQbackendPID(raw))
            tell(news, *notice->extra ? notice->extra : NULL);
    }
}

/* False when the store is closing. */
static bool wait_for_work(struct news *news)
{
    struct pollfd watched[] = {{news->wake_fd, POLLIN}, {PQsocket(news->connection.raw), POLLIN}};
    eventfd_t ignored;

    if (news->connection.raw)
        (void)poll(watched, COUNT_OF(watched), FOREVER);
    else
        clock_sleep_ms(RECONNECT_PAUSE_MS);
    (void)eventfd_read(news->wake_fd, &ignored);

    scoped_lock(&news->lock);
    return !news->closing;
}

static void *carry_news(void *argument)
{
    struct news *news = argument;
    struct error ignored;

    while (wait_for_work(news)) {
        if (!news->connection.raw && subscribe(news, &ignored) == 0)
            tell(news, NULL);
        if (news->connection.raw)
            send_queue(news);
        if (news->connection.raw)
            receive(news);
    }
    if (news->connection.raw)
        send_queue(news);
    return NULL;
}

static void news_free(struct news *news)
{
    connection_close(&news->connection);
    close_fd(&news->wake_fd);
    json_decref(news->queue);
    free(news);
}

int news_start(struct postgres *store, struct error *err)
{
    struct news *news = alloc_zeroed(sizeof(*news));

    news->url = store->url;
    news->queue = json_array();
    pthread_mutex_init(&news->lock, NULL);
    /* The first turn takes what arrived with the answer to LISTEN. */
    news->wake_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);

    int result =
        news->wake_fd < 0 ? error_set(err, errno, "make an eventfd") : subscribe(news, err);
    if (result == 0 && (result = thread_start(carry_news, news, &news->thread)) < 0)
        result = error_set(err, result, "start a thread");
    if (result < 0)
        news_free(news);
    else
        store->news = news;
    return result;
}

void news_stop(struct postgres *store)
{
    struct news *news = store->news;

    if (!news)
        return;
    pthread_mutex_lock(&news->lock);
    news->closing = true;
    pthread_mutex_unlock(&news->lock);
    (void)eventfd_write(news->wake_fd, 1);
    pthread_join(news->thread, NULL);
    news_free(take_pointer(store->news));
}
