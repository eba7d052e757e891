#include "cli/client/websocket_client.h"

#include <openssl/sha.h>
#include <wslay/wslay.h>

#include "cli/client/replies.h"
#include "cli/terminal/signals.h"
#include "lib/base/base64.h"

#define READ_SIZE (128 * KIB)
#define HANDSHAKE_TIMEOUT_MS (120 * 1000)
#define ACCEPT_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11" /* RFC 6455 */

struct websocket_client {
    CURL *curl;
    curl_socket_t fd;
    wslay_event_context_ptr framing;
    struct buffer received;
    struct bytes unparsed; /* the rest of received */
    bool drained;          /* the last read found nothing, in the TLS layer either */
    bool is_garbled;
    /* Where the present exchange collects frames. */
    struct arena *arena;
    struct received_frames *frames;
};

static int receive_more(struct websocket_client *socket, struct error *err)
{
    size_t count = 0;
    CURLcode code = curl_easy_recv(socket->curl, buffer_reserve(&socket->received, READ_SIZE),
                                   READ_SIZE, &count);

    socket->drained = code == CURLE_AGAIN;
    if (socket->drained)
        return 0;
    if (code != CURLE_OK || count == 0)
        return error_say(err, ECONNRESET, "the server closed the connection");
    buffer_commit(&socket->received, count);
    return 0;
}

static ssize_t on_bytes_wanted(wslay_event_context_ptr framing, uint8_t *into, size_t size,
                               int flags, void *context)
{
    struct websocket_client *socket = context;
    struct bytes piece;

    if (!socket->unparsed.len ||
        !bytes_take(&socket->unparsed, min_size(size, socket->unparsed.len), &piece)) {
        wslay_event_set_error(framing, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(into, piece.ptr, piece.len);
    return (ssize_t)piece.len;
}

static ssize_t on_bytes_to_send(wslay_event_context_ptr framing, const uint8_t *data, size_t size,
                                int flags, void *context)
{
    struct websocket_client *socket = context;
    size_t count = 0;
    CURLcode code = curl_easy_send(socket->curl, data, size, &count);

    if (code == CURLE_OK && count > 0)
        return (ssize_t)count;
    wslay_event_set_error(framing, code == CURLE_OK || code == CURLE_AGAIN
                                       ? WSLAY_ERR_WOULDBLOCK
                                       : WSLAY_ERR_CALLBACK_FAILURE);
    return -1;
}

static int on_mask_wanted(wslay_event_context_ptr framing, uint8_t *into, size_t size,
                          void *context)
{
    random_fill(into, size);
    return 0;
}

static void on_message(wslay_event_context_ptr framing,
                       const struct wslay_event_on_msg_recv_arg *message, void *context)
{
    struct websocket_client *socket = context;
    struct stream_frame frame = {0};
    struct error err;

    if (message->opcode != WSLAY_TEXT_FRAME || socket->is_garbled)
        return;
    socket->is_garbled = stream_frame_decode(bytes_of(message->msg, message->msg_length),
                                             socket->arena, &frame, &err) < 0;
    if (!socket->is_garbled)
        LIST_ADD(socket->arena, socket->frames, frame);
}

static int await_socket(const struct websocket_client *socket, short events, int64_t deadline,
                        struct error *err)
{
    struct pollfd watched = {socket->fd, events};

    if (signals_check(err) < 0)
        return error_pass(err);
    if (poll(&watched, 1, deadline_left(deadline)) == 0)
        return error_say(err, ETIMEDOUT, "the server did not answer the attach");
    return 0;
}

static int send_request(struct websocket_client *socket, struct bytes request, int64_t deadline,
                        struct error *err)
{
    while (request.len) {
        size_t count = 0;
        CURLcode code = curl_easy_send(socket->curl, request.ptr, request.len, &count);
        if (code != CURLE_OK && code != CURLE_AGAIN)
            return error_say(err, ECONNRESET, "the server closed the connection");
        request = bytes_of(request.ptr + count, request.len - count);
        if (request.len && await_socket(socket, POLLOUT, deadline, err) < 0)
            return error_pass(err);
    }
    return 0;
}

static void make_keys(struct buffer *key, struct buffer *accept_key)
{
    uint8_t nonce[16];
    uint8_t digest[SHA_DIGEST_LENGTH];

    random_fill(nonce, sizeof(nonce));
    base64_encode(bytes_of(nonce, sizeof(nonce)), key);
    auto_free char *proof = text_format("%s" ACCEPT_SUFFIX, buffer_text(key));
    SHA1((const uint8_t *)proof, strlen(proof), digest);
    base64_encode(bytes_of(digest, sizeof(digest)), accept_key);
}

static int shake_hands(struct websocket_client *socket, const char *url, const char *path,
                       const char *token, int64_t last_event_id, struct error *err)
{
    auto_buffer struct buffer key = {0};
    auto_buffer struct buffer accept_key = {0};
    auto_buffer struct buffer request = {0};
    int64_t deadline = deadline_after(HANDSHAKE_TIMEOUT_MS);
    const char *host = strstr(url, "://") + strlen("://");
    const char *prefix = strchrnul(host, '/');
    int head_length = 0;

    make_keys(&key, &accept_key);
    buffer_printf(&request,
                  "GET %s%s HTTP/1.1\r\nHost: %.*s\r\nAuthorization: Bearer %s\r\n"
                  "Connection: Upgrade\r\nUpgrade: websocket\r\n"
                  "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: %s\r\n",
                  prefix, path, (int)(prefix - host), host, token, buffer_text(&key));
    if (last_event_id >= 0)
        buffer_printf(&request, "Last-Event-ID: %lld\r\n", (long long)last_event_id);
    buffer_printf(&request, "\r\n");
    if (send_request(socket, buffer_bytes(&request), deadline, err) < 0)
        return error_pass(err);

    while (head_length == 0) {
        if ((socket->drained && await_socket(socket, POLLIN, deadline, err) < 0) ||
            receive_more(socket, err) < 0)
            return error_pass(err);
        head_length =
            handshake_parse(buffer_bytes(&socket->received), buffer_text(&accept_key), err);
    }
    if (head_length < 0)
        return head_length;
    socket->unparsed =
        bytes_of(socket->received.ptr + head_length, socket->received.len - head_length);
    return 0;
}

static int connect_to(struct websocket_client *socket, const struct client *client,
                      struct error *err)
{
    static const struct wslay_event_callbacks callbacks = {.recv_callback = on_bytes_wanted,
                                                           .send_callback = on_bytes_to_send,
                                                           .genmask_callback = on_mask_wanted,
                                                           .on_msg_recv_callback = on_message};

    socket->curl = curl_easy_init();
    if (!socket->curl || wslay_event_context_client_init(&socket->framing, &callbacks, socket))
        return error_set(err, ENOMEM, "attach");
    wslay_event_config_set_max_recv_msg_length(socket->framing, SERVER_FRAME_LIMIT);

    return client_connect(client, socket->curl, &socket->fd, err);
}

int websocket_client_open(struct client *client, const char *path, const char *token,
                          int64_t last_event_id, struct websocket_client **ret, struct error *err)
{
    struct websocket_client *socket = alloc_zeroed(sizeof(*socket));

    if (connect_to(socket, client, err) < 0 ||
        shake_hands(socket, client->url, path, token, last_event_id, err) < 0) {
        websocket_client_close(socket);
        return error_pass(err);
    }
    *ret = socket;
    return 0;
}

void websocket_client_close(struct websocket_client *socket)
{
    if (!socket)
        return;
    if (socket->framing)
        wslay_event_context_free(socket->framing);
    curl_easy_cleanup(socket->curl);
    buffer_free(&socket->received);
    free(socket);
}

void websocket_client_send(struct websocket_client *socket, const struct client_frame *frame)
{
    auto_buffer struct buffer text = {0};

    client_frame_encode(frame, &text);
    /* This fails only once the connection is closing, which the next exchange reports. */
    (void)wslay_event_queue_msg(socket->framing,
                                &(struct wslay_event_msg){WSLAY_TEXT_FRAME, text.ptr, text.len});
}

bool websocket_client_has_unsent(const struct websocket_client *socket)
{
    return wslay_event_want_write(socket->framing);
}

int websocket_client_exchange(struct websocket_client *socket, struct arena *arena,
                              struct received_frames *into, struct error *err)
{
    /* After a failed send, what the server said before it closed is still worth reading. */
    (void)wslay_event_send(socket->framing);
    if (!socket->unparsed.len) {
        socket->received.len = 0;
        if (receive_more(socket, err) < 0)
            return error_pass(err);
        socket->unparsed = buffer_bytes(&socket->received);
    }
    socket->arena = arena;
    socket->frames = into;
    if (wslay_event_recv(socket->framing) != 0 || !wslay_event_want_read(socket->framing))
        return error_say(err, ECONNRESET, "the server closed the connection");
    return socket->is_garbled ? error_say(err, EPROTO, "the server sent a broken frame") : 0;
}

bool websocket_client_watch(const struct websocket_client *socket, struct pollfd *ret)
{
    *ret =
        (struct pollfd){socket->fd, POLLIN | (websocket_client_has_unsent(socket) ? POLLOUT : 0)};
    return socket->drained;
}
