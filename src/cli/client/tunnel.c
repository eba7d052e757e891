#include "cli/client/tunnel.h"

#include <sys/socket.h>

#include "cli/client/replies.h"
#include "lib/http/relay.h"
#include "protocol/api/limits.h"

/* A suspended sandbox may have to wake first. */
#define HANDSHAKE_TIMEOUT_MS (120 * 1000)
#define READ_SIZE (16 * KIB)
#define TUNNEL_LIFETIME_MS (3650 * DAY_MS)

int port_session_open(struct client *client, const char *sandbox, int port, const char *protocol,
                      struct arena *arena, struct session_view *ret, struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s/port-sessions", sandbox);
    struct port_session_body body = {.port = port, .protocol = protocol};

    /* A connection ends when its session does, so a tunnel's session lasts long. That is safe,
     * because its token never leaves this process. */
    if (text_equal(protocol, "tcp"))
        body.expires_in_ms = TUNNEL_LIFETIME_MS;
    return client_call(client, &(struct request){"POST", path, port_session_body_message(&body)},
                       arena, session_view_target(ret), err);
}

static ssize_t count_or_errno(CURLcode code, size_t count)
{
    return code == CURLE_OK ? (ssize_t)count : code == CURLE_AGAIN ? -EAGAIN : -ECONNRESET;
}

static ssize_t read_server(struct transport *transport, void *into, size_t size)
{
    size_t count = 0;
    CURLcode code = curl_easy_recv(transport->state, into, size, &count);

    return count_or_errno(code, count);
}

static ssize_t write_server(struct transport *transport, const struct iovec *parts, int part_count)
{
    size_t count = 0;
    CURLcode code = curl_easy_send(transport->state, parts->iov_base, parts->iov_len, &count);

    return count_or_errno(code, count);
}

static void close_write(struct transport *transport)
{
    (void)shutdown(transport->fd, SHUT_WR);
}

static void curl_free_at_exit(CURL **curl)
{
    curl_easy_cleanup(*curl);
}

/* Asks the server to turn the connection into a tunnel. Returns the length of the reply's head,
 * with which answer begins. */
static int upgrade(const struct client *client, struct transport *server,
                   const struct attach_view *attach, struct buffer *answer, struct error *err)
{
    const char *host = strstr(client->url, "://") + strlen("://"), *prefix = strchrnul(host, '/');
    auto_free char *request =
        text_format("GET %s%s HTTP/1.1\r\nHost: %.*s\r\nAuthorization: Bearer %s\r\n"
                    "Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n",
                    prefix, attach->url, (int)(prefix - host), host, attach->token);
    int64_t deadline = deadline_after(HANDSHAKE_TIMEOUT_MS);
    int length = 0;

    if (transport_write(server, &(struct iovec){request, strlen(request)}, 1,
                        HANDSHAKE_TIMEOUT_MS) < 0)
        return error_say(err, ECONNRESET, "the server closed the connection");
    while (length == 0) {
        ssize_t got =
            transport_read(server, buffer_reserve(answer, READ_SIZE), READ_SIZE, deadline);
        if (got <= 0)
            return error_say(err, ECONNRESET, "the server did not answer");
        buffer_commit(answer, got);
        length = handshake_parse(buffer_bytes(answer), "", err);
    }
    return length;
}

int tunnel_carry(const struct client *client, const struct attach_view *attach, int socket,
                 struct error *err)
{
    __attribute__((cleanup(curl_free_at_exit))) CURL *curl = curl_easy_init();
    struct transport server = {-1, curl, read_server, write_server, close_write};
    struct transport local = transport_of_socket(socket);
    auto_buffer struct buffer answer = {0};
    int length = client_connect(client, curl, &server.fd, err);

    if (length < 0 || (length = upgrade(client, &server, attach, &answer, err)) < 0)
        return error_pass(err);
    transport_relay(
        (struct relay_end){&local},
        (struct relay_end){&server, bytes_of(answer.ptr + length, answer.len - length)});
    return 0;
}
