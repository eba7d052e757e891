#include <semaphore.h>

#include "protocol/link/link_pipe.h"
#include "protocol/link/link_stream.h"
#include "protocol/reasons.h"

#define IDLE_WORKER_LIMIT 8

struct job {
    struct job *next;
    const struct link_handler *handler;
    struct stream *stream;
    uint64_t epoch;
    struct buffer request;
};

struct guest {
    struct link link;
    const struct link_handler *const *tables;
    bool has_epoch;
    bool in_step; /* the input is at the start of a frame; otherwise a hello is awaited */
    uint64_t nonce;
    struct job *first_job, *last_job;
    /* Workers wait on a semaphore, because it can be posted after the lock is released. On a single
     * CPU that saves two context switches. */
    sem_t jobs;
    int unposted_jobs;
    int workers;
    int idle_workers; /* those that no queued job will wake */
    pthread_cond_t worker_left;
};

static struct guest *guest_of(struct link *link)
{
    return (struct guest *)link;
}

/* NULL tells the worker to leave. */
static struct job *await_job(struct guest *guest)
{
    while (sem_wait(&guest->jobs) < 0)
        continue;

    scoped_lock(&guest->link.lock);
    struct job *job = guest->first_job;
    if (job) {
        guest->first_job = job->next;
        job->stream->cancelled = job->epoch != guest->link.offsets.epoch;
    }
    return job;
}

/* Returns whether the worker should wait for another job. */
static bool run_job(struct guest *guest, struct job *job)
{
    struct error err = {.code = EIO};
    int result = job->stream->cancelled
                     ? 0
                     : job->handler->run(job->stream, buffer_bytes(&job->request), &err);

    scoped_lock(&guest->link.lock);
    stream_release(job->stream, result < 0 ? &err : NULL);
    buffer_free(&job->request);
    free(job);
    if (guest->idle_workers >= IDLE_WORKER_LIMIT)
        return false;
    guest->idle_workers++;
    return true;
}

static void *work(void *argument)
{
    struct guest *guest = argument;

    for (struct job *job; (job = await_job(guest)) && run_job(guest, job);)
        continue;

    scoped_lock(&guest->link.lock);
    guest->workers--;
    pthread_cond_signal(&guest->worker_left);
    return NULL;
}

static int claim_worker(struct guest *guest, struct error *err)
{
    if (guest->idle_workers) {
        guest->idle_workers--;
        return 0;
    }
    if (thread_start(work, guest, NULL) < 0)
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "the sandbox is out of threads or memory; end some of its processes");
    guest->workers++;
    return 0;
}

static const struct link_handler *find_handler(const struct guest *guest, uint16_t operation)
{
    for (const struct link_handler *const *table = guest->tables; *table; table++) {
        for (const struct link_handler *handler = *table; handler->run; handler++) {
            if (handler->operation == operation)
                return handler;
        }
    }
    return NULL;
}

static int take_open(struct link *link, const struct link_frame *frame)
{
    struct guest *guest = guest_of(link);
    const struct link_handler *handler = find_handler(guest, frame->detail);
    struct error err;

    if (streams_find(link, frame->stream))
        return -EPROTO;
    struct stream *stream = stream_new(link, frame->stream);
    int result = handler ? claim_worker(guest, &err)
                         : error_say(&err, ENOSYS,
                                     "the sandbox's agent is too old for operation %d; stop and "
                                     "start the sandbox to give it the current one",
                                     frame->detail);
    if (result < 0) {
        stream_release(stream, &err);
        return 0;
    }

    struct job *job = alloc_zeroed(sizeof(*job));
    *job = (struct job){.handler = handler, .stream = stream, .epoch = link->offsets.epoch};
    buffer_append(&job->request, frame->payload);
    *(guest->first_job ? &guest->last_job->next : &guest->first_job) = job;
    guest->last_job = job;
    guest->unposted_jobs++;
    return 0;
}

static void end_streams(struct link *link)
{
    struct error why;

    (void)error_say(&why, ECONNRESET, "the link began a new epoch");
    streams_end(link, &why, UNREAD_DROPPED);
}

static void take_hello(struct guest *guest, struct hello hello)
{
    struct link *link = &guest->link;

    guest->in_step = true;
    if (link->pipe.greeted && hello.nonce == guest->nonce)
        return;

    hello.resumed =
        guest->has_epoch && hello.epoch == link->offsets.epoch && link_rewind(link, hello.received);
    if (!hello.resumed) {
        end_streams(link);
        link_begin_epoch(link, hello.epoch);
    }
    guest->has_epoch = link->pipe.greeted = true;
    guest->nonce = hello.nonce;
    hello.version = LINK_VERSION;
    hello.received = link->offsets.received;
    link->pipe.greeting.len = 0;
    hello_append(&link->pipe.greeting, HELLO_FROM_GUEST, &hello);
}

/* Anything that is not a frame starts a search for the next hello. It may be a hello itself,
 * padding, or half a frame from an earlier host. */
static int consume_input(struct guest *guest)
{
    struct link *link = &guest->link;
    scoped_lock(&link->lock);
    struct bytes in = buffer_bytes(&link->pipe.input);
    struct hello hello;

    while (!guest->in_step || link_take_frames(link, &in) < 0) {
        guest->in_step = false;
        if (!hello_find(&in, HELLO_FROM_HOST, &hello))
            break;
        take_hello(guest, hello);
    }
    buffer_drop_front(&link->pipe.input, link->pipe.input.len - in.len);

    int jobs = guest->unposted_jobs;
    guest->unposted_jobs = 0;
    return jobs;
}

static int take_input(struct link *link)
{
    for (int jobs = consume_input(guest_of(link)); jobs; jobs--)
        sem_post(&guest_of(link)->jobs);
    return 0;
}

void link_attach(struct link *link, int fd)
{
    scoped_lock(&link->lock);

    link_set_pipe(link, fd);
    guest_of(link)->in_step = false;
}

int link_serve(struct link *link, int rival_fd)
{
    int result;

    while ((result = link_pump(link, rival_fd, FOREVER)) == 0)
        continue;
    return result;
}

static void finish(struct link *link)
{
    struct guest *guest = guest_of(link);
    scoped_lock(&link->lock);

    end_streams(link);
    for (int i = 0; i < guest->workers; i++)
        sem_post(&guest->jobs);
    while (guest->workers)
        condition_wait(&guest->worker_left, &link->lock, FOREVER);
    sem_destroy(&guest->jobs);
    pthread_cond_destroy(&guest->worker_left);
}

struct link *link_new_guest(const struct link_handler *const tables[])
{
    static const struct link_end guest_end = {take_input, take_open, finish};
    struct guest *guest = alloc_zeroed(sizeof(*guest));

    link_init(&guest->link, &guest_end);
    guest->tables = tables;
    sem_init(&guest->jobs, 0, 0);
    condition_init(&guest->worker_left);
    return &guest->link;
}
