/* The main thread takes the monitor's commands. A second one reads the gateway's packets, and may
 * wait for the disk or for a signature meanwhile. */
#include "keeper/dialler/service.h"

#include <poll.h>
#include <sys/socket.h>

#include "keeper/confined/monitor_link.h"
#include "keeper/dialler/dialler.h"
#include "lib/base/log.h"
#include "lib/base/thread.h"
#include "lib/network_log/open_requests.h"

#define LOG_RETRY_MS 1000
#define COMPLAINT_LIMIT 512

static struct {
    struct dialler *dialler;
    struct network_log *network_log;
    struct open_requests *open_requests;
    _Atomic int64_t denied_count;

    pthread_mutex_t lock; /* held while a command runs */
    pthread_cond_t has_work;
    int next_gateway; /* a control socket, or -1 */
    bool is_finishing;
    struct command finish;
} service = {.lock = PTHREAD_MUTEX_INITIALIZER, .next_gateway = -1};

static int set_policy(const struct command *command, struct error *err)
{
    auto_buffer struct buffer text = {0};
    auto_arena struct arena arena = {0};
    struct vm_policy given = {0};
    struct access access;

    if (command_read_file(command, &text, err) < 0 ||
        vm_policy_decode(buffer_bytes(&text), &arena, &given, err) < 0)
        return error_pass(err);
    if (!given.policy || !given.operator_settings)
        return error_say(err, EINVAL, "a policy comes with the operator's settings");
    if (access_load(given.policy, &access, err) < 0)
        return error_pass(err);
    dialler_set_policy(service.dialler, access, given.operator_settings);
    return 0;
}

static void report_traffic(struct keeper_result *into)
{
    struct network_counters counters = dialler_counters(service.dialler);

    into->tx_bytes = counters.tx_bytes;
    into->rx_bytes = counters.rx_bytes;
    into->active_connections = counters.active_connections;
    into->total_connections = counters.total_connections;
    into->denied_connections = service.denied_count;
}

static void run_locked(struct command *command)
{
    struct error err;
    int result = 0;

    switch (command->given.kind) {
    case COMMAND_SERVE_GATEWAY:
        close_fd(&service.next_gateway);
        service.next_gateway = command_take_fd(command, 0);
        pthread_cond_signal(&service.has_work);
        break;
    case COMMAND_SET_POLICY:
        result = set_policy(command, &err);
        break;
    case COMMAND_REPORT_TRAFFIC:
        report_traffic(&command->reply.result);
        break;
    case COMMAND_FINISH:
        /* The other thread answers, once it has logged the gateway's last packets. */
        service.finish = *command;
        service.is_finishing = true;
        pthread_cond_signal(&service.has_work);
        return;
    default:
        result = error_say(&err, ENOTSUP, "the dialler has no use for that command");
    }
    command_finish(command, result, &err);
}

static void run_waiting_commands(void)
{
    scoped_lock(&service.lock);

    for (struct command command; command_receive(&command, 0);)
        run_locked(&command);
}

/* The monitor does not wait for a first policy to be taken, so one may still be on its way. */
static void dial(const struct gateway_packet *packet, int reply_socket)
{
    int64_t port = integer_or(packet->entry.port, 0);

    run_waiting_commands();
    dialler_dial(service.dialler, packet->entry.host ? packet->entry.host : "",
                 port > 0 && port <= UINT16_MAX ? (int)port : 0, (enum reading)packet->reading,
                 reply_socket);
}

static int ask_for_pem(const struct gateway_packet *packet, int *ret_file, struct error *err)
{
    struct keeper_request request = {packet->type == PACKET_SIGN ? REQUEST_SIGN : REQUEST_ROOTS};
    const char *host = packet->entry.host ? packet->entry.host : "";
    char name[NAME_SIZE], complaint[COMPLAINT_LIMIT] = "";
    struct address address;

    if (packet->type == PACKET_SIGN) {
        if (!address_parse(host, &address) && !name_parse(bytes_of_text(host), name))
            return error_say(err, EINVAL, "a certificate is for a host name or an address");
        text_set(request.host, sizeof(request.host), host);
    }
    if (monitor_ask(&request, ret_file, err) == 0)
        return 0;
    if (*ret_file >= 0 && read(*ret_file, complaint, sizeof(complaint) - 1) > 0)
        return error_say(err, err->code, "%s: %s", err->text, complaint);
    return error_pass(err);
}

static void send_pem(const struct gateway_packet *packet, int reply_socket)
{
    auto_fd int file = -1;
    struct error err;

    if (ask_for_pem(packet, &file, &err) < 0)
        (void)packet_send(reply_socket, &(struct gateway_packet){PACKET_REFUSED, {.why = err.text}},
                          -1, 0);
    else
        (void)packet_send(reply_socket, &(struct gateway_packet){PACKET_PEM}, file, 0);
}

static void take_report(const struct gateway_packet *report)
{
    service.denied_count += text_equal(report->entry.kind, "connection") &&
                            text_equal(report->entry.verdict, "refused");
    network_log_add(service.network_log, &report->entry);
    open_requests_remove(service.open_requests, report);
}

/* False once the gateway is of no more use. */
static bool take_packet(int control)
{
    auto_arena struct arena arena = {0};
    struct gateway_packet packet = {0};
    auto_fd int fd = -1;
    int result = packet_receive(control, &arena, &packet, &fd,
                                network_log_flush(service.network_log) ? FOREVER : LOG_RETRY_MS);

    if (result == -EBADMSG)
        log_warning("network: the gateway sent garbage");
    if (result < 0)
        return result == -ETIMEDOUT;
    if (packet.type == PACKET_FAILED)
        log_warning("network: the gateway failed: %s", packet.entry.why ? packet.entry.why : "");
    else if (packet.type == PACKET_REPORT)
        take_report(&packet);
    else if (packet.type == PACKET_BEGIN)
        open_requests_add(service.open_requests, &packet);
    else if (packet.type == PACKET_DIAL && fd >= 0)
        dial(&packet, take_fd(&fd));
    else if ((packet.type == PACKET_SIGN || packet.type == PACKET_ROOTS) && fd >= 0)
        send_pem(&packet, fd);
    return packet.type != PACKET_FAILED;
}

/* A control socket, or -1 once the keeper is ending. */
static int await_gateway(void)
{
    scoped_lock(&service.lock);

    while (service.next_gateway < 0 && !service.is_finishing)
        condition_wait(&service.has_work, &service.lock, FOREVER);
    return take_fd(&service.next_gateway);
}

static void *serve_gateways(void *unused)
{
    for (int control; (control = await_gateway()) >= 0; close_fd(&control)) {
        while (take_packet(control))
            continue;
        /* The monitor sees this, and kills the gateway. */
        (void)shutdown(control, SHUT_RDWR);
        open_requests_cut_all(service.open_requests);
    }

    scoped_lock(&service.lock);
    dialler_free(take_pointer(service.dialler));
    open_requests_free(take_pointer(service.open_requests));
    network_log_free(take_pointer(service.network_log));
    command_finish(&service.finish, 0, NULL);
    return NULL;
}

void dialler_serve(int dir)
{
    struct error err;

    condition_init(&service.has_work);
    service.dialler = dialler_new();
    service.network_log = network_log_new(dir);
    service.open_requests = open_requests_new(dir, service.network_log);

    int started = thread_start(serve_gateways, NULL, NULL);
    if (started < 0) {
        (void)error_set(&err, started, "start the network's thread");
        command_fail_all(&err);
    }
    for (;;) {
        (void)io_wait(CHILD_FD_COMMANDS, POLLIN, FOREVER);
        run_waiting_commands();
    }
}
