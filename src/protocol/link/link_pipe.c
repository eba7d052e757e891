#include "protocol/link/link_pipe.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "protocol/link/link_stream.h"

/* Every frame carries an ack. An end that only receives sends a separate one after this many
 * bytes. */
#define ACK_INTERVAL (256 * KIB)
/* Acks, credit and closes are queued even when the backlog is full. It grows this large only if the
 * peer withholds its acks. */
#define BACKLOG_HARD_LIMIT (4 * BACKLOG_LIMIT)
#define READ_SIZE (128 * KIB)
/* virtio-serial gives one page for each read, so a read of this size suggests that more waits. */
#define FULL_READ 4096
#define READS_FOR_EACH_WAIT 64

int link_new_event(void)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (fd < 0)
        abort();
    return fd;
}

void link_init(struct link *link, const struct link_end *end)
{
    *link = (struct link){.end = end, .wake_fd = link_new_event(), .pipe.fd = -1};
    pthread_mutex_init(&link->lock, NULL);
}

void link_free(struct link *link)
{
    if (!link)
        return;
    link->end->finish(link);
    link_set_pipe(link, -1);
    link_begin_epoch(link, 0);
    for (size_t i = 0; i < link->spare_count; i++)
        buffer_free(&link->spares[i]);
    close_fd(&link->wake_fd);
    pthread_mutex_destroy(&link->lock);
    free(link);
}

void link_wake_pump(struct link *link)
{
    (void)eventfd_write(link->wake_fd, 1);
}

void link_set_pipe(struct link *link, int fd)
{
    close_fd(&link->pipe.fd);
    buffer_free(&link->pipe.greeting);
    buffer_free(&link->pipe.input);
    link->pipe = (struct link_pipe){.fd = fd};
    if (fd >= 0)
        link->pipe.write_failure = io_set_nonblocking(fd);
}

void link_begin_epoch(struct link *link, uint64_t epoch)
{
    buffer_free(&link->offsets.backlog);
    buffer_free(&link->offsets.joined);
    link->offsets = (struct link_offsets){.epoch = epoch};
}

static uint64_t queued_offset(const struct link_offsets *offsets)
{
    return offsets->base + offsets->backlog.len;
}

bool link_has_room(const struct link *link)
{
    return queued_offset(&link->offsets) - link->offsets.acknowledged < BACKLOG_LIMIT;
}

static void acknowledge(struct link *link, uint64_t offset)
{
    struct link_offsets *offsets = &link->offsets;
    bool had_room = link_has_room(link);

    offsets->acknowledged = offset;
    /* Dropping the acknowledged bytes moves the rest of the buffer, so it waits until they are at
     * least twice as many. */
    if (offset - offsets->base >= 2 * (queued_offset(offsets) - offset)) {
        buffer_drop_front(&offsets->backlog, offset - offsets->base);
        offsets->base = offset;
    }
    if (!had_room && link_has_room(link))
        streams_wake(link);
}

bool link_rewind(struct link *link, uint64_t peer_received)
{
    if (peer_received < link->offsets.acknowledged || peer_received > queued_offset(&link->offsets))
        return false;
    link->offsets.written = peer_received;
    acknowledge(link, peer_received);
    return true;
}

void link_queue(struct link *link, struct link_frame frame)
{
    struct link_offsets *offsets = &link->offsets;
    struct bytes rest = frame.payload;

    frame.ack = offsets->reported = offsets->received;
    while (bytes_take(&rest, min_size(rest.len, LINK_CHUNK), &frame.payload)) {
        frame.more = rest.len > 0;
        link_frame_append(&offsets->backlog, &frame,
                          (struct link_place){offsets->epoch, queued_offset(offsets)});
        if (!frame.more)
            break;
    }
}

/* Returns how much was written. If that is not all, the pipe is marked as full or failed. */
static size_t write_some(struct link_pipe *pipe, const uint8_t *from, size_t count)
{
    size_t done = 0;

    while (done < count && !pipe->full && !pipe->write_failure) {
        ssize_t put = write(pipe->fd, from + done, count - done);
        if (put > 0)
            done += put;
        else if (put == 0 || errno == EAGAIN)
            pipe->full = true;
        else if (errno != EINTR)
            pipe->write_failure = -errno;
    }
    return done;
}

static void write_pending(struct link *link)
{
    struct link_pipe *pipe = &link->pipe;
    struct link_offsets *offsets = &link->offsets;

    buffer_drop_front(&pipe->greeting, write_some(pipe, pipe->greeting.ptr, pipe->greeting.len));
    if (pipe->greeted && offsets->written < queued_offset(offsets))
        offsets->written +=
            write_some(pipe, offsets->backlog.ptr + (offsets->written - offsets->base),
                       queued_offset(offsets) - offsets->written);
}

void link_flush(struct link *link)
{
    if (link->pipe.fd < 0 || link->pipe.full || link->pipe.write_failure)
        return;
    write_pending(link);
    if (link->pipe.full || link->pipe.write_failure)
        link_wake_pump(link);
}

static int deliver(struct link *link, const struct link_frame *frame)
{
    if (frame->kind == KIND_ACK)
        return 0;
    return frame->kind == KIND_OPEN ? link->end->take_open(link, frame)
                                    : streams_take_frame(link, frame);
}

/* The parts of a message are never interleaved with other frames. */
static int join(struct link *link, struct link_frame *frame)
{
    struct link_offsets *offsets = &link->offsets;
    const struct link_frame *head = &offsets->head;

    if (!head->more && !frame->more)
        return deliver(link, frame);
    if (head->more && (head->kind != frame->kind || head->stream != frame->stream))
        return -EPROTO;
    if (offsets->joined.len + frame->payload.len > LINK_MESSAGE_LIMIT)
        return -EPROTO;
    buffer_append(&offsets->joined, frame->payload);
    offsets->head = (struct link_frame){frame->kind, frame->more, .stream = frame->stream};
    if (frame->more)
        return 0;

    frame->payload = buffer_bytes(&offsets->joined);
    int result = deliver(link, frame);
    buffer_free(&offsets->joined);
    return result;
}

int link_take_frames(struct link *link, struct bytes *in)
{
    struct link_offsets *offsets = &link->offsets;
    struct link_frame frame;
    int taken;

    while ((taken = link_frame_take(in, (struct link_place){offsets->epoch, offsets->received},
                                    &frame)) > 0) {
        offsets->received += LINK_HEADER_SIZE + frame.payload.len + LINK_TRAILER_SIZE;
        if (frame.ack > offsets->written)
            return -EPROTO;
        if (frame.ack > offsets->acknowledged)
            acknowledge(link, frame.ack);
        if (join(link, &frame) < 0)
            return -EPROTO;
    }
    if (offsets->received - offsets->reported >= ACK_INTERVAL)
        link_queue(link, (struct link_frame){.kind = KIND_ACK});
    if (queued_offset(offsets) - offsets->acknowledged > BACKLOG_HARD_LIMIT)
        return -EPROTO;
    return taken;
}

static int read_input(struct link *link)
{
    struct buffer *input = &link->pipe.input;

    for (int i = 0; i < READS_FOR_EACH_WAIT; i++) {
        ssize_t got = read(link->pipe.fd, buffer_reserve(input, READ_SIZE), READ_SIZE);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return 0;
        if (got <= 0)
            return -ECONNRESET;
        buffer_commit(input, got);
        int result = link->end->take_input(link);
        if (result < 0 || got < FULL_READ)
            return result;
    }
    return 0;
}

/* Returns the events to wait for, or a negative errno that says why not to wait. */
static int prepare_wait(struct link *link)
{
    scoped_lock(&link->lock);

    if (link->stop_requests || link->failed)
        return -ECANCELED;
    link->pipe.full = false;
    write_pending(link);

    int failure = link->pipe.write_failure;
    link->pipe.write_failure = 0;
    return failure ? failure : POLLIN | (link->pipe.full ? POLLOUT : 0);
}

int link_pump(struct link *link, int rival_fd, int64_t deadline)
{
    int events = prepare_wait(link);
    eventfd_t count;

    if (events < 0)
        return events;
    struct pollfd watches[] = {
        {link->pipe.fd, (short)events},
        {link->wake_fd, POLLIN},
        {rival_fd, POLLIN},
    };
    int ready = poll(watches, COUNT_OF(watches), deadline_left(deadline));
    if (ready <= 0)
        return ready == 0 ? -ETIMEDOUT : errno == EINTR ? 0 : -errno;
    if (watches[2].revents)
        return -ECANCELED;
    if (watches[1].revents)
        (void)eventfd_read(link->wake_fd, &count);
    return watches[0].revents & ~POLLOUT ? read_input(link) : 0;
}
