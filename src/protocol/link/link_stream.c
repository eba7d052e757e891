#include "protocol/link/link_stream.h"

#include "protocol/link/link_pipe.h"

static struct stream **find_slot(struct link *link, uint64_t id)
{
    struct stream **slot = &link->streams[id % STREAM_BUCKETS];

    while (*slot && (*slot)->id != id)
        slot = &(*slot)->next;
    return slot;
}

struct stream *streams_find(struct link *link, uint64_t id)
{
    return *find_slot(link, id);
}

struct stream *stream_new(struct link *link, uint64_t id)
{
    struct stream *stream = alloc_zeroed(sizeof(*stream));

    stream->link = link;
    stream->id = id;
    stream->send_credit = stream->peer_credit = STREAM_WINDOW;
    condition_init(&stream->changed);
    *find_slot(link, id) = stream;
    link->stream_count++;
    return stream;
}

/* From here on nothing is sent on the stream, and frames for it are ignored. */
static void end_stream(struct stream *stream)
{
    *find_slot(stream->link, stream->id) = stream->next;
    stream->link->stream_count--;
    stream->ended = true;
    pthread_cond_broadcast(&stream->changed);
}

static void drop_messages(struct stream *stream)
{
    while (stream->first) {
        struct queued_message *message = stream->first;
        stream->first = message->next;
        buffer_free(&message->payload);
        free(message);
    }
}

void streams_wake(struct link *link)
{
    for (size_t i = 0; i < STREAM_BUCKETS; i++) {
        for (struct stream *stream = link->streams[i]; stream; stream = stream->next)
            pthread_cond_broadcast(&stream->changed);
    }
}

void streams_end(struct link *link, const struct error *why, enum unread_messages unread)
{
    for (size_t i = 0; i < STREAM_BUCKETS; i++) {
        for (struct stream *stream; (stream = link->streams[i]);) {
            if (unread == UNREAD_DROPPED)
                drop_messages(stream);
            stream->ending = *why;
            end_stream(stream);
        }
    }
}

static int take_message(struct stream *stream, const struct link_frame *frame)
{
    struct link *link = stream->link;

    if (frame->detail < MESSAGE_FIELDS || frame->detail > MESSAGE_END || stream->peer_credit <= 0)
        return -EPROTO;
    stream->peer_credit -= (int64_t)frame->payload.len + MESSAGE_COST;

    struct queued_message *message = alloc_zeroed(sizeof(*message));
    message->type = frame->detail;
    /* Only a large message gets a spare buffer. A small one would hold more memory than it costs in
     * credit. */
    if (frame->payload.len >= LINK_CHUNK / 2 && link->spare_count)
        message->payload = link->spares[--link->spare_count];
    buffer_append(&message->payload, frame->payload);
    *(stream->first ? &stream->last->next : &stream->first) = message;
    stream->last = message;
    pthread_cond_broadcast(&stream->changed);
    return 0;
}

static int take_credit(struct stream *stream, struct bytes payload)
{
    uint64_t amount;

    if (!bytes_take_integer(&payload, 4, &amount) ||
        stream->send_credit + (int64_t)amount > STREAM_WINDOW)
        return -EPROTO;
    if (stream->send_credit <= 0)
        pthread_cond_broadcast(&stream->changed);
    stream->send_credit += (int64_t)amount;
    return 0;
}

int streams_take_frame(struct link *link, const struct link_frame *frame)
{
    struct stream *stream = streams_find(link, frame->stream);

    /* The peer sent this frame before it saw this end's close. */
    if (!stream)
        return 0;
    if (frame->kind == KIND_MESSAGE)
        return take_message(stream, frame);
    if (frame->kind == KIND_CREDIT)
        return take_credit(stream, frame->payload);

    if (frame->payload.len)
        link_error_parse(frame->payload, &stream->ending);
    else
        (void)error_say(&stream->ending, ECONNRESET, "the other end of the link closed the stream");
    end_stream(stream);
    return 0;
}

static int explain_wait(const struct stream *stream, struct error *err)
{
    if (stream->cancelled)
        return error_say(err, ECANCELED, "the stream was cancelled");
    if (!stream->ended)
        return error_say(err, ETIMEDOUT, "the sandbox did not answer in time");
    *err = stream->ending;
    return error_pass(err);
}

static bool is_live(const struct stream *stream)
{
    return !stream->cancelled && !stream->ended;
}

static bool may_send(const struct stream *stream)
{
    return stream->send_credit > 0 && link_has_room(stream->link);
}

int stream_queue(struct stream *stream, struct link_frame frame, int timeout_ms, struct error *err)
{
    if (frame.payload.len > LINK_MESSAGE_LIMIT)
        return error_say(err, EMSGSIZE, "a message of %zu bytes is over the link's limit of 1 MiB",
                         frame.payload.len);
    if (!may_send(stream)) {
        int64_t deadline = deadline_after(timeout_ms);
        while (is_live(stream) && !may_send(stream) &&
               condition_wait(&stream->changed, &stream->link->lock, deadline))
            continue;
    }
    if (!is_live(stream) || !may_send(stream))
        return explain_wait(stream, err);

    if (frame.kind == KIND_MESSAGE)
        stream->send_credit -= (int64_t)frame.payload.len + MESSAGE_COST;
    frame.stream = stream->id;
    link_queue(stream->link, frame);
    return 0;
}

int stream_send(struct stream *stream, enum message_type type, struct bytes payload, int timeout_ms,
                struct error *err)
{
    scoped_lock(&stream->link->lock);
    struct link_frame frame = {.kind = KIND_MESSAGE, .detail = type, .payload = payload};

    if (stream_queue(stream, frame, timeout_ms, err) < 0)
        return error_pass(err);
    link_flush(stream->link);
    return 0;
}

int stream_reply(struct stream *stream, struct bytes fields, struct error *err)
{
    scoped_lock(&stream->link->lock);
    struct link_frame frame = {.kind = KIND_MESSAGE, .detail = MESSAGE_FIELDS, .payload = fields};

    return stream_queue(stream, frame, FOREVER, err);
}

static void give_credit(struct stream *stream, size_t payload_size)
{
    uint8_t amount[4];

    stream->consumed += (int64_t)payload_size + MESSAGE_COST;
    if (stream->ended || stream->consumed < STREAM_WINDOW / 2)
        return;
    store_integer(amount, sizeof(amount), stream->consumed);
    stream->peer_credit += stream->consumed;
    stream->consumed = 0;
    link_queue(stream->link, (struct link_frame){.kind = KIND_CREDIT,
                                                 .stream = stream->id,
                                                 .payload = bytes_of(amount, sizeof(amount))});
    link_flush(stream->link);
}

static void recycle(struct link *link, struct buffer *used)
{
    if (used->capacity > LINK_CHUNK / 2 && used->capacity < 2 * LINK_CHUNK &&
        link->spare_count < COUNT_OF(link->spares)) {
        used->len = 0;
        link->spares[link->spare_count++] = *used;
    } else {
        buffer_free(used);
    }
}

int stream_receive(struct stream *stream, struct buffer *payload, int timeout_ms, struct error *err)
{
    scoped_lock(&stream->link->lock);

    if (!stream->first) {
        int64_t deadline = deadline_after(timeout_ms);
        while (is_live(stream) && !stream->first &&
               condition_wait(&stream->changed, &stream->link->lock, deadline))
            continue;
    }
    if (stream->cancelled || !stream->first)
        return explain_wait(stream, err);

    auto_free struct queued_message *message = stream->first;
    stream->first = message->next;
    recycle(stream->link, payload);
    *payload = message->payload;
    give_credit(stream, payload->len);
    return (int)message->type;
}

void stream_cancel(struct stream *stream)
{
    scoped_lock(&stream->link->lock);

    stream->cancelled = true;
    pthread_cond_broadcast(&stream->changed);
}

void stream_release(struct stream *stream, const struct error *failure)
{
    if (!stream->ended) {
        auto_buffer struct buffer payload = {0};

        if (failure)
            link_error_append(&payload, failure);
        link_queue(stream->link, (struct link_frame){.kind = KIND_CLOSE,
                                                     .stream = stream->id,
                                                     .payload = buffer_bytes(&payload)});
        end_stream(stream);
    }
    link_flush(stream->link);
    drop_messages(stream);
    pthread_cond_destroy(&stream->changed);
    free(stream);
}

void stream_close(struct stream *stream)
{
    if (!stream)
        return;
    scoped_lock(&stream->link->lock);
    stream_release(stream, NULL);
}
