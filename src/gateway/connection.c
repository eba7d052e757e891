#include "gateway/connection.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "gateway/pump.h"
#include "gateway/tls.h"
#include "protocol/gateway/packets.h"

/* From linux/netfilter_ipv4.h, which clashes with the C library's headers. */
#define SO_ORIGINAL_DST 80
#define DNS_IDLE_MS 10000
/* How long a guest whose connection is refused has to show that it speaks HTTP. In other protocols
 * it may be waiting for the server. Web ports get longer, since TLS clients load their roots after
 * connecting, which is slow under emulation. */
#define FIRST_BYTES_MS 1000
#define FIRST_BYTES_ON_WEB_PORTS_MS 20000
#define TLS_HANDSHAKE_RECORD 22

struct connection {
    struct gateway *gateway;
    int guest;
    int64_t number;
    struct proxy proxy;
    struct meter meter;
    int reply_socket;
    int upstream;
};

enum protocol {
    PROTOCOL_OTHER,
    PROTOCOL_HTTP,
    PROTOCOL_TLS,
};

/* The guest's sockets start out set to reset on close, so that a stream does not look whole if the
 * gateway dies. This undoes that after a clean end. */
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

static struct network_entry with_destination(const struct connection *connection,
                                             struct network_entry entry)
{
    entry.host = connection->proxy.to.host;
    entry.port = some_integer(connection->proxy.to.port);
    entry.connection = some_integer(connection->number);
    return entry;
}

static void report_request(void *context, const struct network_entry *given, int64_t request)
{
    struct connection *connection = context;
    struct network_entry entry = with_destination(connection, *given);

    gateway_report(connection->gateway, &entry, request);
}

static int announce(void *context, const struct network_entry *given, int64_t request,
                    struct error *err)
{
    struct connection *connection = context;
    struct network_entry entry = with_destination(connection, *given);

    return gateway_announce(connection->gateway, &entry, request, err);
}

static void report(struct connection *connection, struct network_entry entry)
{
    report_request(connection, &entry, 0);
}

static struct view *current_view(void *context)
{
    return gateway_view(((struct connection *)context)->gateway);
}

static int check_claim(void *context, struct bytes host, struct error *err)
{
    struct connection *connection = context;
    auto_view struct view *view = gateway_view(connection->gateway);

    return view_check_claim(view, &connection->proxy.to, host, err);
}

/* Tells the protocol from the guest's first bytes, without consuming them. If the upstream speaks
 * first, it is neither HTTP nor TLS. */
static enum protocol detect_protocol(const struct connection *connection, int timeout_ms)
{
    struct pollfd watches[] = {{connection->guest, POLLIN},
                               {connection->upstream, POLLIN},
                               {connection->reply_socket, POLLIN}};
    char start[sizeof("OPTIONS ")] = "";

    if (poll(watches, COUNT_OF(watches), timeout_ms) <= 0 || !watches[0].revents ||
        recv(connection->guest, start, sizeof(start) - 1, MSG_PEEK) <= 0)
        return PROTOCOL_OTHER;
    if (start[0] == TLS_HANDSHAKE_RECORD)
        return PROTOCOL_TLS;

    size_t method = strspn(start, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    bool is_http =
        method && (!start[method] || (start[method] == ' ' &&
                                      (!start[method + 1] || strchr("/h", start[method + 1]))));
    return is_http ? PROTOCOL_HTTP : PROTOCOL_OTHER;
}

static enum relay_end run_session(struct connection *connection, struct transport sides[2],
                                  bool is_http2)
{
    struct session *session =
        (is_http2 ? http2_session_new : http1_session_new)(&connection->proxy);
    enum relay_end end = pump_run(session, sides, connection->reply_socket, &connection->meter);

    session->free(session);
    return end;
}

static enum relay_end read_through(struct connection *connection, enum protocol protocol,
                                   struct error *err)
{
    __attribute__((cleanup(tls_close))) struct opened_tls tls = {0};
    struct proxy *proxy = &connection->proxy;

    if (protocol == PROTOCOL_HTTP)
        return run_session(connection,
                           (struct transport[]){transport_of_socket(connection->guest),
                                                transport_of_socket(connection->upstream)},
                           false);
    if (tls_open(connection->gateway, &proxy->to, connection->guest, connection->upstream, &tls,
                 err) < 0)
        return RELAY_REFUSED;
    proxy->is_tls = true;
    if (tls.upstream_failure.code) {
        proxy->local_status = STATUS_BAD_GATEWAY;
        text_set(proxy->local_verdict.why, sizeof(proxy->local_verdict.why),
                 tls.upstream_failure.text);
    }
    return run_session(connection, (struct transport[]){tls.guest, tls.upstream}, tls.is_http2);
}

static bool can_read(const struct view *view, const struct connection *connection,
                     enum protocol protocol)
{
    return protocol == PROTOCOL_HTTP ||
           (protocol == PROTOCOL_TLS &&
            access_may_open_tls(&view->access, target_of(&connection->proxy.to)));
}

/* HTTP gets a 403, and anything else a reset. */
static void refuse(struct connection *connection, const struct view *view,
                   const struct verdict *verdict)
{
    int port = connection->proxy.to.port;
    struct error ignored;

    report(connection, entry_of_verdict("connection", verdict));
    close_fd(&connection->reply_socket);
    if (flag_or(view->access.rules.limits.quiet_refusals, false))
        return;
    connection->proxy.local_status = STATUS_FORBIDDEN;
    connection->proxy.local_verdict = *verdict;

    enum protocol protocol = detect_protocol(
        connection, port == 80 || port == 443 ? FIRST_BYTES_ON_WEB_PORTS_MS : FIRST_BYTES_MS);
    if (can_read(view, connection, protocol) &&
        read_through(connection, protocol, &ignored) == RELAY_FINISHED)
        allow_clean_close(connection->guest);
}

static enum relay_end carry(struct connection *connection, const struct view *view, bool reads,
                            struct error *err)
{
    struct inspector inspector = {.check = {check_claim, connection}};
    enum protocol protocol = reads ? detect_protocol(connection, FOREVER) : PROTOCOL_OTHER;
    enum reading reading =
        access_reading(&view->access, target_of(&connection->proxy.to), protocol == PROTOCOL_TLS);

    if (reading != READING_NONE && can_read(view, connection, protocol))
        return read_through(connection, protocol, err);
    if (reading == READING_REQUIRED) {
        (void)error_say(
            err, EACCES,
            "the policy has methods or paths here, and this is not HTTP that berth may read");
        return RELAY_REFUSED;
    }
    enum relay_end end = relay_run(connection->guest, connection->upstream,
                                   connection->reply_socket, &inspector, &connection->meter, err);
    inspector_free(&inspector);
    return end;
}

static void finish(struct connection *connection, enum relay_end end, const struct error *err)
{
    auto_arena struct arena arena = {0};
    struct gateway_packet last = {0};

    if (end == RELAY_FINISHED) {
        allow_clean_close(connection->guest);
        (void)packet_send(connection->reply_socket, &(struct gateway_packet){PACKET_FINISHED}, -1,
                          0);
    }
    (void)packet_receive(connection->reply_socket, &arena, &last, NULL, 0);

    const char *why = end == RELAY_REFUSED ? err->text : last.entry.why;
    report(connection,
           (struct network_entry){.kind = "connection",
                                  .verdict = end == RELAY_REFUSED ? "refused"
                                             : why                ? "cut"
                                                                  : "closed",
                                  .why = why,
                                  .sent = some_integer(connection->meter.bytes[0]),
                                  .received = some_integer(connection->meter.bytes[1])});
}

/* Dials before the guest has said anything, since in many protocols the server speaks first. The
 * keeper asks for a fresh start if a new policy has overtaken this one. */
static int try_to_serve(struct connection *connection)
{
    const struct destination *to = &connection->proxy.to;
    auto_view struct view *view = gateway_view(connection->gateway);
    struct verdict verdict = access_judge(&view->access, target_of(to));
    enum reading reading = access_reading(&view->access, target_of(to), false);
    struct gateway_packet dial = {
        PACKET_DIAL, {.host = to->host, .port = some_integer(to->port)}, .reading = reading};
    struct gateway_packet answer = {0};
    auto_arena struct arena arena = {0};
    struct error err;

    if (!verdict.allowed) {
        refuse(connection, view, &verdict);
        return 0;
    }
    close_fd(&connection->reply_socket);
    connection->reply_socket =
        gateway_ask(connection->gateway, &dial, &arena, &answer, &connection->upstream, &err);
    if (answer.type == PACKET_OUTDATED)
        return -EAGAIN;

    const char *why = connection->reply_socket < 0 ? err.text : answer.entry.why;
    if (answer.type == PACKET_REFUSED) {
        verdict = (struct verdict){0};
        text_set(verdict.why, sizeof(verdict.why), why ? why : "");
        refuse(connection, view, &verdict);
    } else if (connection->upstream < 0) {
        report(connection,
               (struct network_entry){.kind = "connection",
                                      .verdict = "failed",
                                      .why = why ? why : "the gateway is out of descriptors"});
    } else {
        report(connection, entry_of_verdict("connection", &verdict));
        finish(connection, carry(connection, view, reading != READING_NONE, &err), &err);
    }
    return 0;
}

static void serve(struct connection *connection)
{
    struct sockaddr_in dialled;
    socklen_t size = sizeof(dialled);

    if (getsockopt(connection->guest, IPPROTO_IP, SO_ORIGINAL_DST, &dialled, &size) < 0)
        return;
    if (ntohs(dialled.sin_port) == GATEWAY_DNS_PORT) {
        serve_dns(connection);
        return;
    }
    connection->proxy.to = gateway_destination(connection->gateway, ntohl(dialled.sin_addr.s_addr),
                                               ntohs(dialled.sin_port));
    while (try_to_serve(connection) == -EAGAIN)
        continue;
}

static void connection_free(struct connection *connection)
{
    close_fd(&connection->guest);
    close_fd(&connection->upstream);
    close_fd(&connection->reply_socket);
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
    /* The keeper's cap is reached first, and logs what it refuses. This one only bounds the
     * threads. */
    const int thread_limit = GATEWAY_CONNECTION_LIMIT + 128;
    static int64_t last_number;
    struct connection *connection = alloc_zeroed(sizeof(*connection));

    /* Numbers follow the clock, so that they differ from those of an earlier gateway. Only one
     * thread runs this. */
    last_number = last_number < clock_wall_ms() ? clock_wall_ms() : last_number + 1;
    *connection = (struct connection){.gateway = gateway,
                                      .guest = guest,
                                      .number = last_number,
                                      .proxy = {.context = connection,
                                                .current_view = current_view,
                                                .announce = announce,
                                                .report = report_request},
                                      .meter = {&gateway->throttle},
                                      .reply_socket = -1,
                                      .upstream = -1};
    if (++gateway->connections > thread_limit || thread_start(run, connection, NULL) < 0)
        connection_free(connection);
}
