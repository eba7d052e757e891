#include "gateway/connection.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "gateway/protocol.h"
#include "gateway/relay.h"

/* From linux/netfilter_ipv4.h, which clashes with the C library's headers. */
#define SO_ORIGINAL_DST 80
#define DNS_IDLE_MS 10000

struct connection {
    struct gateway *gateway;
    int guest;
    struct destination destination;
};

/* The guest's sockets are born set to reset on close, so a gateway that dies cannot make a cut
 * stream look whole. */
static void allow_clean_close(int socket)
{
    struct linger off = {0};

    (void)setsockopt(socket, SOL_SOCKET, SO_LINGER, &off, sizeof(off));
}

static void serve_dns(struct connection *connection)
{
    uint8_t length[2];

    while (io_read_exactly(connection->guest, length, sizeof(length), DNS_IDLE_MS) == 0) {
        size_t size = (size_t)length[0] << 8 | length[1];
        auto_free uint8_t *message = alloc_zeroed(size + 1);
        auto_buffer struct buffer reply = {0};

        if (io_read_exactly(connection->guest, message, size, DNS_IDLE_MS) < 0)
            return;
        buffer_append_integer(&reply, sizeof(length), 0);
        gateway_answer(connection->gateway, bytes_of(message, size), &reply);
        store_integer(reply.ptr, sizeof(length), reply.len - sizeof(length));
        if (reply.len == sizeof(length) ||
            io_write_all(connection->guest, buffer_bytes(&reply), DNS_IDLE_MS) < 0)
            return;
    }
    allow_clean_close(connection->guest);
}

/* The ticket for a dial that the keeper now works on, or a negative errno. */
static int request_dial(struct connection *connection)
{
    const struct destination *to = &connection->destination;
    int ends[2];
    int result = packet_pair(ends);

    if (result < 0)
        return result;

    auto_fd int ticket = ends[0];
    auto_fd int keepers_end = ends[1];
    result = packet_send(connection->gateway->control,
                         json_pack("{sssssi}", "type", "dial", "host", to->host, "port", to->port),
                         keepers_end, FOREVER);
    return result < 0 ? result : take_fd(&ticket);
}

static int check_claim(void *context, struct bytes host, struct error *err)
{
    struct connection *connection = context;

    return gateway_check_claim(connection->gateway, &connection->destination, host, err);
}

/* Dials before the guest has said anything, since in many protocols the server speaks first. Only a
 * refusal of the gateway's own is an error: the keeper logs the rest. */
static int pass_through(struct connection *connection, struct error *err)
{
    struct inspector inspector = {.check = {check_claim, connection}};
    auto_fd int ticket = request_dial(connection);
    auto_json json_t *answer = NULL;
    auto_fd int upstream = -1;

    if (ticket < 0)
        return error_set(err, ticket, "ask the keeper to dial");
    if (packet_receive(ticket, &answer, &upstream, FOREVER) < 0 || upstream < 0)
        return 0;

    enum relay_end end = relay_run(connection->guest, upstream, ticket, &inspector, err);
    inspector_free(&inspector);
    if (end == RELAY_FINISHED) {
        allow_clean_close(connection->guest);
        (void)packet_send(ticket, json_pack("{ss}", "type", "finished"), -1, 0);
    }
    return end == RELAY_REFUSED ? error_pass(err) : 0;
}

static void serve(struct connection *connection)
{
    struct destination *to = &connection->destination;
    struct sockaddr_in dialled;
    socklen_t size = sizeof(dialled);
    struct error err;

    if (getsockopt(connection->guest, IPPROTO_IP, SO_ORIGINAL_DST, &dialled, &size) < 0)
        return;
    if (ntohs(dialled.sin_port) == GATEWAY_DNS_PORT)
        serve_dns(connection);
    else if (gateway_admit(connection->gateway, ntohl(dialled.sin_addr.s_addr),
                           ntohs(dialled.sin_port), to, &err) < 0 ||
             pass_through(connection, &err) < 0)
        gateway_report_refusal(connection->gateway, to->host, to->port, err.text);
}

static void connection_free(struct connection *connection)
{
    close_fd(&connection->guest);
    connection->gateway->connections--;
    free(connection);
}

static void *run(void *connection)
{
    serve(connection);
    connection_free(connection);
    return NULL;
}

void connection_start(struct gateway *gateway, int guest)
{
    /* The keeper's cap comes first and names what it refuses; this one bounds the threads. */
    const int thread_limit = GATEWAY_CONNECTION_LIMIT + 128;
    struct connection *connection = alloc_zeroed(sizeof(*connection));

    *connection = (struct connection){.gateway = gateway, .guest = guest};
    if (++gateway->connections > thread_limit || thread_start(run, connection, NULL) < 0)
        connection_free(connection);
}
