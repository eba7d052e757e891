#include "gateway/gateway.h"

#include <arpa/inet.h>

#include "gateway/dns.h"

#define POLICY_SIZE_LIMIT (16 * MIB)

static void load_policy(struct gateway *gateway, int fd)
{
    auto_buffer struct buffer text = {0};
    auto_arena struct arena arena = {0};
    struct sandbox_policy policy = {0};
    auto_view struct view *earlier = gateway->view;
    struct error err;

    if (io_read_to_end(fd, POLICY_SIZE_LIMIT, &text) == 0)
        (void)sandbox_policy_decode(buffer_bytes(&text), &arena, &policy, &err);
    gateway->view = view_new(&policy, earlier);
    gateway->throttle.bytes_per_second = access_rate_limit(&gateway->view->access);
}

struct view *gateway_view(struct gateway *gateway)
{
    scoped_lock(&gateway->lock);

    if (!gateway->view)
        gateway->view = view_new(&(struct sandbox_policy){0}, NULL);
    for (;;) {
        auto_arena struct arena arena = {0};
        struct gateway_packet packet = {0};
        auto_fd int fd = -1;
        int result = packet_receive(gateway->control, &arena, &packet, &fd, 0);
        if (result == -ETIMEDOUT)
            return view_hold(gateway->view);
        if (result < 0)
            _exit(EXIT_FAILURE);
        if (packet.type == PACKET_POLICY)
            load_policy(gateway, fd);
    }
}

int gateway_ask(struct gateway *gateway, const struct gateway_packet *request, struct arena *arena,
                struct gateway_packet *ret, int *ret_fd, struct error *err)
{
    int ends[2];
    int result = seqpacket_pair(ends);

    if (result < 0)
        return error_set(err, result, "ask the keeper");

    auto_fd int reply_socket = ends[0];
    result = packet_send(gateway->control, request, ends[1], FOREVER);
    close_fd(&ends[1]);
    if (result == 0)
        result = packet_receive(reply_socket, arena, ret, ret_fd, FOREVER);
    return result < 0 ? error_set(err, result, "ask the keeper") : take_fd(&reply_socket);
}

/* This waits for a busy keeper, since a dropped entry would leave no trace in the log. */
void gateway_report(struct gateway *gateway, const struct network_entry *entry, int64_t request)
{
    (void)packet_send(gateway->control, &(struct gateway_packet){PACKET_REPORT, *entry, request},
                      -1, FOREVER);
}

int gateway_announce(struct gateway *gateway, const struct network_entry *entry, int64_t request,
                     struct error *err)
{
    auto_arena struct arena arena = {0};
    struct gateway_packet begin = {PACKET_BEGIN, *entry, request}, answer = {0};

    if (!entry->secrets.count) {
        (void)packet_send(gateway->control, &begin, -1, FOREVER);
        return 0;
    }

    auto_fd int reply_socket = gateway_ask(gateway, &begin, &arena, &answer, NULL, err);
    if (reply_socket < 0 && err->code != ECONNRESET)
        return error_wrap(err, "it uses a secret, and cannot be logged");
    /* A keeper that has died also closes the reply socket. In that case this call exits before the
     * request is sent. */
    view_release(&(struct view *){gateway_view(gateway)});
    return 0;
}

static const char *text_if_any(const char *text)
{
    return *text ? text : NULL;
}

struct network_entry entry_of_verdict(const char *kind, const struct verdict *verdict)
{
    return (struct network_entry){.kind = kind,
                                  .verdict = verdict->allowed ? "allowed" : "refused",
                                  .rule = text_if_any(verdict->rule),
                                  .why = text_if_any(verdict->why),
                                  .wanted = text_if_any(verdict->wanted)};
}

/* A refused name gets an address too, so that a connection to it can be told why it is refused.
 * Refused names may fill only half of the table. */
static enum dns_code look_up(struct gateway *gateway, const char *name, struct verdict *verdict,
                             uint32_t *ret_address)
{
    scoped_lock(&gateway->lock);
    int result = names_assign(gateway->names, name,
                              verdict->allowed ? NAMES_LIMIT : NAMES_LIMIT / 2, ret_address);

    if (result >= 0)
        return DNS_OK;
    /* Clients take "no such name" as final, and would try a refusal again. */
    if (!verdict->allowed)
        return DNS_NO_SUCH_NAME;
    verdict->allowed = false;
    text_set(verdict->why, sizeof(verdict->why),
             result == -ENOBUFS
                 ? "the sandbox has looked up as many names as it can; stop and start it"
                 : "the table of names cannot be written");
    return DNS_FAILED;
}

void gateway_answer(struct gateway *gateway, struct bytes message, struct buffer *reply)
{
    struct dns_query query;
    uint32_t address = 0;
    int code = dns_parse_query(message, &query);

    if (code < 0)
        return;
    if (code == DNS_OK && query.type == DNS_TYPE_A) {
        auto_view struct view *view = gateway_view(gateway);
        struct verdict verdict = access_judge_lookup(&view->access, query.name);

        code = look_up(gateway, query.name, &verdict, &address);
        struct network_entry entry = entry_of_verdict("lookup", &verdict);
        entry.host = query.name;
        gateway_report(gateway, &entry, 0);
    }
    dns_write_reply(&query, code, address, reply);
}

struct destination gateway_destination(struct gateway *gateway, uint32_t address, int port)
{
    uint32_t on_wire = htonl(address);
    struct destination to = {.address = address_of_ipv4(&on_wire), .port = port};

    scoped_lock(&gateway->lock);
    const char *name = names_find(gateway->names, address);
    to.is_name = name != NULL;
    if (name)
        text_set(to.host, sizeof(to.host), name);
    else
        address_format(&to.address, to.host);
    return to;
}
