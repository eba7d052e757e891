#include <sys/eventfd.h>

#include "protocol/link/link_pipe.h"
#include "protocol/link/link_stream.h"
#include "protocol/reasons.h"

/* Longer than a restored guest needs to answer, so that padding is seldom sent in vain. */
#define FIRST_RETRY_MS 250
/* The most input that is skipped in search of a hello. A guest stops sending when its backlog is
 * full, so an honest one has far less in flight. */
#define HELLO_SEARCH_LIMIT (8 * BACKLOG_LIMIT)
#define OPEN_TIMEOUT_MS 30000

struct host {
    struct link link;
    pthread_mutex_t connecting; /* taken before link.lock; guards pump and pumping */
    pthread_t pump;
    bool pumping;
    bool established; /* the guest has held this epoch */
    uint64_t last_stream;
    uint64_t nonce;
    size_t hunted;
    int trouble_fd;
    int trouble;
};

static struct host *host_of(struct link *link)
{
    return (struct host *)link;
}

static int describe_trouble(int trouble, struct error *err)
{
    if (trouble == EPROTO)
        return error_say(err, EPROTO, "the guest broke the protocol of its link to the host");
    return trouble ? error_say(err, ECONNRESET, "the link to the guest was lost") : 0;
}

static void fail_locked(struct link *link, const struct error *why)
{
    if (link->failed)
        return;
    link->failed = true;
    link->failure = *why;
    streams_end(link, why, UNREAD_KEPT);
    link_wake_pump(link);
}

void link_fail(struct link *link, const struct error *why)
{
    scoped_lock(&link->lock);
    fail_locked(link, why);
}

static void report_trouble(struct host *host, int trouble)
{
    scoped_lock(&host->link.lock);
    struct error why;

    host->trouble = trouble;
    (void)eventfd_write(host->trouble_fd, 1);
    if (describe_trouble(trouble, &why) == -EPROTO)
        fail_locked(&host->link, &why);
}

int link_trouble_fd(struct link *link)
{
    return host_of(link)->trouble_fd;
}

int link_trouble(struct link *link, struct error *err)
{
    scoped_lock(&link->lock);
    return describe_trouble(host_of(link)->trouble, err);
}

static int hunt_for_answer(struct host *host, struct bytes *in)
{
    struct link *link = &host->link;
    size_t before = in->len;
    struct hello answer;

    while (hello_find(in, HELLO_FROM_GUEST, &answer)) {
        if (answer.nonce != host->nonce)
            continue;
        if (!answer.version || answer.epoch != link->offsets.epoch ||
            (host->established && !answer.resumed) || !link_rewind(link, answer.received))
            return -EPROTO;
        host->established = link->pipe.greeted = true;
        return 0;
    }
    host->hunted += before - in->len;
    return host->hunted > HELLO_SEARCH_LIMIT ? -EPROTO : 0;
}

static int take_input(struct link *link)
{
    scoped_lock(&link->lock);
    struct bytes in = buffer_bytes(&link->pipe.input);
    int result = link->pipe.greeted ? 0 : hunt_for_answer(host_of(link), &in);

    if (result == 0 && link->pipe.greeted)
        result = link_take_frames(link, &in);
    buffer_drop_front(&link->pipe.input, link->pipe.input.len - in.len);
    return result;
}

static int refuse_open(struct link *link, const struct link_frame *frame)
{
    return -EPROTO;
}

static void *run_pump(void *argument)
{
    struct host *host = argument;
    int result;

    while ((result = link_pump(&host->link, -1, FOREVER)) == 0)
        continue;
    if (result != -ECANCELED)
        report_trouble(host, result == -EPROTO ? EPROTO : ECONNRESET);
    return NULL;
}

static void request_stop(struct link *link)
{
    scoped_lock(&link->lock);

    link->stop_requests++;
    link_wake_pump(link);
}

/* With host->connecting held, after request_stop. */
static void replace_pipe(struct host *host, int fd)
{
    eventfd_t count;

    if (host->pumping)
        pthread_join(host->pump, NULL);
    host->pumping = false;

    scoped_lock(&host->link.lock);
    host->link.stop_requests--;
    link_set_pipe(&host->link, fd);
    if (host->trouble == ECONNRESET) {
        host->trouble = 0;
        (void)eventfd_read(host->trouble_fd, &count);
    }
}

void link_disconnect(struct link *link)
{
    request_stop(link);
    scoped_lock(&host_of(link)->connecting);
    replace_pipe(host_of(link), -1);
}

/* The guest may be holding half a frame, which swallows a hello. Padding completes any frame. */
static void queue_hello(struct host *host, size_t padding)
{
    struct link *link = &host->link;
    scoped_lock(&link->lock);
    struct buffer *greeting = &link->pipe.greeting;

    if (greeting->len)
        return;
    memset(buffer_reserve(greeting, padding), 0, padding);
    buffer_commit(greeting, padding);
    hello_append(greeting, HELLO_FROM_HOST,
                 &(struct hello){.version = LINK_VERSION,
                                 .epoch = link->offsets.epoch,
                                 .nonce = host->nonce,
                                 .received = link->offsets.received});
}

static int shake_hands(struct host *host, int64_t deadline)
{
    int64_t pause_ms = FIRST_RETRY_MS;
    int64_t retry = clock_steady_ms() + pause_ms;

    random_fill(&host->nonce, sizeof(host->nonce));
    host->hunted = 0;
    queue_hello(host, 0);
    for (;;) {
        int result =
            link_pump(&host->link, -1, deadline != FOREVER && deadline < retry ? deadline : retry);
        if (result < 0 && result != -ETIMEDOUT)
            return result;
        if (host->link.pipe.greeted)
            return 0;
        if (deadline_left(deadline) == 0)
            return -ETIMEDOUT;
        if (deadline_left(retry) == 0) {
            queue_hello(host, LINK_FRAME_LIMIT);
            pause_ms *= 8;
            retry = clock_steady_ms() + pause_ms;
        }
    }
}

static int explain_no_connection(struct link *link, int result, struct error *err)
{
    scoped_lock(&link->lock);

    link_set_pipe(link, -1);
    if (link->failed) {
        *err = link->failure;
        return error_pass(err);
    }
    if (result == -ETIMEDOUT)
        return error_say(err, ETIMEDOUT, "the guest's agent did not answer in time");
    return describe_trouble(ECONNRESET, err);
}

int link_connect(struct link *link, int fd, int timeout_ms, struct error *err)
{
    struct host *host = host_of(link);

    request_stop(link);
    scoped_lock(&host->connecting);
    replace_pipe(host, fd);

    int result = shake_hands(host, deadline_after(timeout_ms));
    if (result == 0)
        result = thread_start(run_pump, host, &host->pump);
    if (result == -EPROTO)
        report_trouble(host, EPROTO);
    if (result < 0)
        return explain_no_connection(link, result, err);
    host->pumping = true;
    return 0;
}

int link_open_within(struct link *link, uint16_t operation, struct bytes request, int timeout_ms,
                     struct stream **ret, struct error *err)
{
    scoped_lock(&link->lock);
    struct link_frame frame = {.kind = KIND_OPEN, .detail = operation, .payload = request};

    if (link->failed) {
        *err = link->failure;
        return error_pass(err);
    }
    if (link->stream_count >= LINK_STREAM_LIMIT)
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "the sandbox has %d streams open; let some commands or transfers end",
                            LINK_STREAM_LIMIT);

    struct stream *stream = stream_new(link, ++host_of(link)->last_stream);
    if (stream_queue(stream, frame, timeout_ms, err) < 0) {
        stream_release(stream, NULL);
        return error_pass(err);
    }
    link_flush(link);
    *ret = stream;
    return 0;
}

int link_open(struct link *link, uint16_t operation, struct bytes request, struct stream **ret,
              struct error *err)
{
    return link_open_within(link, operation, request, OPEN_TIMEOUT_MS, ret, err);
}

int link_call(struct link *link, uint16_t operation, struct bytes request, struct buffer *reply,
              int timeout_ms, struct error *err)
{
    int64_t deadline = deadline_after(timeout_ms);
    auto_stream struct stream *stream = NULL;
    auto_buffer struct buffer unwanted = {0};

    if (link_open_within(link, operation, request, timeout_ms, &stream, err) < 0)
        return error_pass(err);
    int type = stream_receive(stream, reply ? reply : &unwanted, deadline_left(deadline), err);
    if (type < 0)
        return type;
    return type == MESSAGE_FIELDS ? 0 : error_say(err, EPROTO, "the guest's reply is malformed");
}

static void finish(struct link *link)
{
    link_disconnect(link);
    close_fd(&host_of(link)->trouble_fd);
    pthread_mutex_destroy(&host_of(link)->connecting);
}

struct link *link_new_host(void)
{
    static const struct link_end host_end = {take_input, refuse_open, finish};
    struct host *host = alloc_zeroed(sizeof(*host));

    link_init(&host->link, &host_end);
    pthread_mutex_init(&host->connecting, NULL);
    host->trouble_fd = link_new_event();
    random_fill(&host->link.offsets.epoch, sizeof(host->link.offsets.epoch));
    return &host->link;
}
