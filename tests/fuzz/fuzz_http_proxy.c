/* What a guest's server answers to a request that is passed on. */
#include <signal.h>

#include "lib/base/unix_socket.h"
#include "lib/http/proxy.h"

#define SOCKET_ROOM (32 * KIB)

static void pass_all(void *context, struct http_exchange *exchange, const struct http_head *reply)
{
    for (size_t i = 0; i < reply->field_count; i++) {
        if (!proxy_is_hop_field(reply, reply->fields[i].name))
            http_add_field(exchange, reply->fields[i].name, reply->fields[i].value);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const requests[] = {
        "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
        "HEAD / HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"};
    int client[2], server[2];
    struct error err;

    (void)signal(SIGPIPE, SIG_IGN);
    if (unix_pair(client, &err) < 0 || unix_pair(server, &err) < 0 ||
        io_write_all(client[0], bytes_of_text(requests[size % COUNT_OF(requests)]), 0) < 0 ||
        io_write_all(server[0], bytes_of(data, min_size(size, SOCKET_ROOM)), 0) < 0)
        abort();
    close_fd(&server[0]);

    struct http_connection connection = {transport_of_socket(client[1])};
    struct http_exchange exchange;
    if (http_exchange_begin(&exchange, &connection, 0, &err) < 0)
        abort();
    exchange.stall_timeout_ms = 0;
    (void)proxy_exchange(&exchange, server[1], &(struct proxy_plan){"/", .pass_fields = pass_all},
                         &err);
    http_exchange_end(&exchange);
    buffer_free(&connection.input);
    close_fd(&client[0]);
    close_fd(&client[1]);
    close_fd(&server[1]);
    return 0;
}
