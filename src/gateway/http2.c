/* Two sessions of nghttp2, back to back: a server towards the guest and a client towards the
 * upstream. A stream's window opens only as its data moves on, so a slow reader holds back its
 * own stream and no other. */
#include <nghttp2/nghttp2.h>
#include <sys/queue.h>

#include "gateway/session.h"
#include "lib/http/parser.h"

#define STREAM_LIMIT 100
#define STREAM_WINDOW (256 * KIB)
#define CONNECTION_WINDOW (16 * MIB)
/* A request has a method, scheme, authority and path, and a response only a status. */
#define PSEUDO_FIELD_LIMIT 4

/* A stream's half on one side. */
struct half {
    int32_t id; /* 0 unless it is open */
    bool head_sent;
    size_t unacknowledged; /* of what came from this side */
    size_t head_bytes;
    struct http_message trailers; /* that came from this side */
};

struct stream {
    LIST_ENTRY(stream) siblings;
    struct exchange exchange;
    struct half halves[2];
    bool has_response; /* its final head has come */
    bool is_reset;
};

struct http2 {
    struct session session;
    nghttp2_session *peers[2];
    LIST_HEAD(, stream) streams;
    bool upstream_gone;
    bool said_goodbye;
};

static enum side side_of(const struct http2 *http, const nghttp2_session *peer)
{
    return peer == http->peers[SIDE_GUEST] ? SIDE_GUEST : SIDE_UPSTREAM;
}

/* What waits to be sent to that side. */
static struct buffer *body_for(struct stream *stream, enum side to)
{
    return to == SIDE_GUEST ? &stream->exchange.download : &stream->exchange.upload;
}

static bool has_ended_for(const struct stream *stream, enum side to)
{
    return to == SIDE_GUEST ? stream->exchange.response_ended : stream->exchange.request_ended;
}

static void reset(struct http2 *http, struct stream *stream, uint32_t code)
{
    for (enum side side = SIDE_GUEST; !stream->is_reset && side <= SIDE_UPSTREAM; side++) {
        if (stream->halves[side].id)
            (void)nghttp2_submit_rst_stream(http->peers[side], NGHTTP2_FLAG_NONE,
                                            stream->halves[side].id, code);
    }
    stream->is_reset = true;
}

static void fail(struct http2 *http, struct stream *stream, const char *why)
{
    if (!exchange_fail(&stream->exchange, why))
        reset(http, stream, NGHTTP2_INTERNAL_ERROR);
    else if (stream->halves[SIDE_UPSTREAM].id)
        (void)nghttp2_submit_rst_stream(http->peers[SIDE_UPSTREAM], NGHTTP2_FLAG_NONE,
                                        stream->halves[SIDE_UPSTREAM].id, NGHTTP2_CANCEL);
}

static nghttp2_nv pair_of(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value),
                        NGHTTP2_NV_FLAG_NONE};
}

/* Lists a head's fields, for the caller to free. Sensitive ones are kept out of the compression
 * table, where the guest could learn a secret from the compressed size of its guesses. */
static nghttp2_nv *list_fields(const struct http_message *head, bool is_sensitive,
                               const char *status, size_t *ret_count)
{
    nghttp2_nv *list = alloc_resize(NULL, head->count + PSEUDO_FIELD_LIMIT, sizeof(*list));
    size_t count = 0;

    if (status)
        list[count++] = pair_of(":status", status);
    if (head->method) {
        list[count++] = pair_of(":method", head->method);
        list[count++] = pair_of(":scheme", "https");
        list[count++] = pair_of(":path", head->target);
    }
    if (head->authority)
        list[count++] = pair_of(":authority", head->authority);
    for (size_t i = 0; i < head->count; i++)
        list[count++] = pair_of(head->fields[i].name, head->fields[i].value);
    for (size_t i = 0; is_sensitive && i < count; i++)
        list[i].flags = NGHTTP2_NV_FLAG_NO_INDEX;
    *ret_count = count;
    return list;
}

static ssize_t read_body(nghttp2_session *peer, int32_t id, uint8_t *into, size_t size,
                         uint32_t *flags, nghttp2_data_source *source, void *context)
{
    enum side to = side_of(context, peer);
    struct stream *stream = nghttp2_session_get_stream_user_data(peer, id);

    if (!stream || stream->is_reset)
        return NGHTTP2_ERR_DEFERRED;
    struct buffer *body = body_for(stream, to);
    const struct http_message *trailers = &stream->halves[!to].trailers;
    size_t length = min_size(size, body->len), count;

    memcpy(into, buffer_text(body), length);
    buffer_drop_front(body, length);
    if (body->len || !has_ended_for(stream, to))
        return length ? (ssize_t)length : NGHTTP2_ERR_DEFERRED;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (trailers->count) {
        auto_free nghttp2_nv *list = list_fields(trailers, false, NULL, &count);
        if (nghttp2_submit_trailer(peer, id, list, count) == 0)
            *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    }
    return (ssize_t)length;
}

static void send_head(struct http2 *http, struct stream *stream, enum side to)
{
    const struct exchange *exchange = &stream->exchange;
    const nghttp2_data_provider body = {.read_callback = read_body};
    bool is_all = has_ended_for(stream, to) && !body_for(stream, to)->len &&
                  !stream->halves[!to].trailers.count;
    auto_free char *status = to == SIDE_GUEST ? text_format("%d", exchange->response.status) : NULL;
    size_t count;
    auto_free nghttp2_nv *list =
        list_fields(status ? &exchange->response : &exchange->request,
                    !status && exchange->injected.names.count, status, &count);
    int32_t result = status ? nghttp2_submit_response(http->peers[to], stream->halves[to].id, list,
                                                      count, is_all ? NULL : &body)
                     : http->upstream_gone
                         ? -1
                         : nghttp2_submit_request(http->peers[to], NULL, list, count,
                                                  is_all ? NULL : &body, stream);

    stream->halves[to].head_sent = true;
    if (result < 0)
        reset(http, stream, NGHTTP2_REFUSED_STREAM);
    else if (to == SIDE_UPSTREAM)
        stream->halves[to].id = result;
}

static void move_on(struct http2 *http, struct stream *stream, enum side to)
{
    const struct exchange *exchange = &stream->exchange;
    struct half *half = &stream->halves[to], *source = &stream->halves[!to];
    bool is_ready = to == SIDE_GUEST ? exchange->response_ready && half->id
                                     : exchange->request_ready && !exchange->is_local;

    if (is_ready && !half->head_sent)
        send_head(http, stream, to);
    else if (half->id && half->head_sent &&
             (body_for(stream, to)->len || has_ended_for(stream, to)))
        (void)nghttp2_session_resume_data(http->peers[to], half->id);
    /* A body that is held until it is whole must not stall on the window. It has a size limit of
     * its own. */
    if (source->id && source->unacknowledged &&
        (!is_ready || body_for(stream, to)->len < STREAM_WINDOW / 4)) {
        (void)nghttp2_session_consume_stream(http->peers[!to], source->id, source->unacknowledged);
        source->unacknowledged = 0;
    }
}

static int on_begin_headers(nghttp2_session *peer, const nghttp2_frame *frame, void *context)
{
    struct http2 *http = context;
    size_t count = 0;
    struct stream *stream;

    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    /* Count the streams here too, since a guest that resets its streams closes them faster than the
     * upstream does. */
    LIST_FOREACH(stream, &http->streams, siblings)
    count++;
    if (count >= (size_t)4 * STREAM_LIMIT)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    stream = alloc_zeroed(sizeof(*stream));
    stream->halves[SIDE_GUEST].id = frame->hd.stream_id;
    LIST_INSERT_HEAD(&http->streams, stream, siblings);
    return nghttp2_session_set_stream_user_data(peer, frame->hd.stream_id, stream);
}

static void take_pseudo_field(struct http_message *head, const char *name, struct bytes value)
{
    char **slot = text_equal(name, ":method")      ? &head->method
                  : text_equal(name, ":path")      ? &head->target
                  : text_equal(name, ":authority") ? &head->authority
                                                   : NULL;

    if (slot && !*slot)
        *slot = bytes_to_text(value);
    if (text_equal(name, ":status"))
        head->status = (int)strtol((const char *)value.ptr, NULL, 10);
}

/* nghttp2 has checked the field, and terminates both of its parts. */
static int on_header(nghttp2_session *peer, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *context)
{
    enum side from = side_of(context, peer);
    struct stream *stream = nghttp2_session_get_stream_user_data(peer, frame->hd.stream_id);

    if (!stream || frame->hd.type != NGHTTP2_HEADERS ||
        (from == SIDE_UPSTREAM && stream->exchange.is_local))
        return 0;
    struct half *half = &stream->halves[from];
    bool is_trailer =
        from == SIDE_GUEST ? frame->headers.cat != NGHTTP2_HCAT_REQUEST : stream->has_response;
    struct http_message *head = is_trailer           ? &half->trailers
                                : from == SIDE_GUEST ? &stream->exchange.request
                                                     : &stream->exchange.response;

    half->head_bytes += name_length + value_length;
    if (half->head_bytes > HTTP_HEAD_LIMIT || head->count == HTTP_FIELD_LIMIT)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (name[0] == ':')
        take_pseudo_field(head, (const char *)name, bytes_of(value, value_length));
    else
        http_message_add(head, bytes_of(name, name_length), bytes_of(value, value_length));
    return 0;
}

static void take_request_frame(struct http2 *http, struct stream *stream,
                               const nghttp2_frame *frame)
{
    struct exchange *exchange = &stream->exchange;

    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        if (exchange->request.method && exchange->request.target)
            exchange_begin(exchange, http->session.proxy);
        else
            exchange_reject(exchange, http->session.proxy, "it has no path");
    }
    if ((frame->hd.flags & NGHTTP2_FLAG_END_STREAM) && exchange->proxy)
        exchange_request_end(exchange);
}

static void pass_interim(struct http2 *http, struct stream *stream)
{
    struct http_message *head = &stream->exchange.response;
    auto_free char *status = text_format("%d", head->status);
    size_t count;

    exchange_mask_head(&stream->exchange, head);
    auto_free nghttp2_nv *list = list_fields(head, false, status, &count);
    if (stream->halves[SIDE_GUEST].id)
        (void)nghttp2_submit_headers(http->peers[SIDE_GUEST], NGHTTP2_FLAG_NONE,
                                     stream->halves[SIDE_GUEST].id, NULL, list, count, NULL);
    http_message_free(head);
}

static void take_response_frame(struct http2 *http, struct stream *stream,
                                const nghttp2_frame *frame)
{
    struct exchange *exchange = &stream->exchange;
    bool ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    struct error err;

    if (frame->hd.type == NGHTTP2_HEADERS && !stream->has_response &&
        exchange->response.status < 200) {
        pass_interim(http, stream);
    } else if (frame->hd.type == NGHTTP2_HEADERS && !stream->has_response) {
        stream->has_response = true;
        exchange_response_head(exchange, !ends && !text_equal(exchange->request.method, "HEAD"));
    }
    if (!ends || !stream->has_response)
        return;
    exchange_mask_head(exchange, &stream->halves[SIDE_UPSTREAM].trailers);
    if (exchange_response_end(exchange, &err) < 0)
        fail(http, stream, err.text);
}

static int on_frame(nghttp2_session *peer, const nghttp2_frame *frame, void *context)
{
    struct http2 *http = context;
    enum side from = side_of(http, peer);
    struct stream *stream = nghttp2_session_get_stream_user_data(peer, frame->hd.stream_id);

    http->upstream_gone |= frame->hd.type == NGHTTP2_GOAWAY && from == SIDE_UPSTREAM;
    if (!stream || stream->is_reset ||
        (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    if (from == SIDE_GUEST)
        take_request_frame(http, stream, frame);
    else if (!stream->exchange.is_local)
        take_response_frame(http, stream, frame);
    return 0;
}

static int on_data(nghttp2_session *peer, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t length, void *context)
{
    enum side from = side_of(context, peer);
    struct stream *stream = nghttp2_session_get_stream_user_data(peer, id);
    struct error err;

    (void)nghttp2_session_consume_connection(peer, length);
    if (!stream || stream->is_reset || !stream->exchange.proxy)
        return 0;
    stream->halves[from].unacknowledged += length;
    if (from == SIDE_GUEST)
        exchange_request_data(&stream->exchange, bytes_of(data, length));
    else if (stream->has_response && !stream->exchange.is_local &&
             exchange_response_data(&stream->exchange, bytes_of(data, length), &err) < 0)
        fail(context, stream, err.text);
    return 0;
}

/* What the upstream has answered in full still reaches the guest. */
static void close_half(struct http2 *http, struct stream *stream, enum side side, uint32_t code)
{
    bool is_answered = stream->exchange.response_ended;

    stream->halves[side].id = 0;
    if (side == SIDE_UPSTREAM && is_answered)
        stream->exchange.is_local = true;
    else if (code != NGHTTP2_NO_ERROR || !is_answered)
        reset(http, stream, code ? code : NGHTTP2_CANCEL);
}

static int on_close(nghttp2_session *peer, int32_t id, uint32_t code, void *context)
{
    struct stream *stream = nghttp2_session_get_stream_user_data(peer, id);

    if (stream)
        close_half(context, stream, side_of(context, peer), code);
    return 0;
}

static void remove_stream(struct stream *stream)
{
    LIST_REMOVE(stream, siblings);
    exchange_finish(&stream->exchange);
    http_message_free(&stream->halves[SIDE_GUEST].trailers);
    http_message_free(&stream->halves[SIDE_UPSTREAM].trailers);
    free(stream);
}

/* True if there was anything. */
static bool collect_output(struct http2 *http, enum side to)
{
    struct buffer *out = &http->session.out[to];
    size_t before = out->len;
    const uint8_t *data;
    ssize_t length = 0;

    while (out->len < SESSION_BACKLOG &&
           (length = nghttp2_session_mem_send(http->peers[to], &data)) > 0)
        buffer_append(out, bytes_of(data, length));
    if (length < 0)
        http->session.state = SESSION_BROKEN;
    return out->len > before;
}

static void move_streams(struct http2 *http)
{
    for (struct stream *stream = LIST_FIRST(&http->streams), *next; stream; stream = next) {
        next = LIST_NEXT(stream, siblings);
        if (!stream->halves[SIDE_GUEST].id && !stream->halves[SIDE_UPSTREAM].id) {
            remove_stream(stream);
        } else if (!stream->is_reset) {
            move_on(http, stream, SIDE_UPSTREAM);
            move_on(http, stream, SIDE_GUEST);
        }
    }
}

static void advance(struct session *session)
{
    struct http2 *http = (struct http2 *)session;
    nghttp2_session *guest = http->peers[SIDE_GUEST];

    for (bool moved = true; moved && session->state == SESSION_OPEN;) {
        move_streams(http);
        if (http->upstream_gone && !http->said_goodbye)
            (void)nghttp2_submit_goaway(guest, NGHTTP2_FLAG_NONE,
                                        nghttp2_session_get_last_proc_stream_id(guest),
                                        NGHTTP2_NO_ERROR, NULL, 0);
        http->said_goodbye = http->upstream_gone;
        moved = collect_output(http, SIDE_UPSTREAM);
        moved |= collect_output(http, SIDE_GUEST);
    }
    if (session->state == SESSION_OPEN && !nghttp2_session_want_read(guest) &&
        !nghttp2_session_want_write(guest))
        session->state = SESSION_DONE;
}

static void end(struct session *session, enum side from)
{
    struct http2 *http = (struct http2 *)session;
    struct stream *stream;

    if (from == SIDE_GUEST) {
        session->state = SESSION_DONE;
        return;
    }
    http->upstream_gone = true;
    LIST_FOREACH(stream, &http->streams, siblings)
    {
        int32_t id = stream->halves[SIDE_UPSTREAM].id;
        if (!id)
            continue;
        (void)nghttp2_session_set_stream_user_data(http->peers[SIDE_UPSTREAM], id, NULL);
        close_half(http, stream, SIDE_UPSTREAM, NGHTTP2_INTERNAL_ERROR);
    }
    advance(session);
}

static void feed(struct session *session, enum side from, struct bytes input)
{
    struct http2 *http = (struct http2 *)session;

    if (session->state != SESSION_OPEN)
        return;
    if (nghttp2_session_mem_recv(http->peers[from], input.ptr, input.len) < 0)
        session->state = SESSION_BROKEN;
    advance(session);
}

static void release(struct session *session)
{
    struct http2 *http = (struct http2 *)session;

    for (enum side side = SIDE_GUEST; side <= SIDE_UPSTREAM; side++) {
        nghttp2_session_del(http->peers[side]);
        buffer_free(&session->out[side]);
    }
    while (!LIST_EMPTY(&http->streams))
        remove_stream(LIST_FIRST(&http->streams));
    free(http);
}

static void open_peers(struct http2 *http, const nghttp2_session_callbacks *callbacks,
                       const nghttp2_option *options)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAM_LIMIT},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };

    if (nghttp2_session_server_new2(&http->peers[SIDE_GUEST], callbacks, http, options) < 0 ||
        nghttp2_session_client_new2(&http->peers[SIDE_UPSTREAM], callbacks, http, options) < 0)
        abort();
    for (enum side side = SIDE_GUEST; side <= SIDE_UPSTREAM; side++) {
        (void)nghttp2_submit_settings(http->peers[side], NGHTTP2_FLAG_NONE, settings,
                                      COUNT_OF(settings) - (side == SIDE_GUEST));
        (void)nghttp2_session_set_local_window_size(http->peers[side], NGHTTP2_FLAG_NONE, 0,
                                                    CONNECTION_WINDOW);
    }
}

struct session *http2_session_new(struct proxy *proxy)
{
    struct http2 *http = alloc_zeroed(sizeof(*http));
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;

    if (nghttp2_session_callbacks_new(&callbacks) < 0 || nghttp2_option_new(&options) < 0)
        abort();
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_option_set_no_auto_window_update(options, true);
    nghttp2_option_set_no_closed_streams(options, true);

    http->session =
        (struct session){proxy, .feed = feed, .end = end, .advance = advance, .free = release};
    open_peers(http, callbacks, options);
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return &http->session;
}
