/* berth-gateway: a sandbox's only way out. Its keeper starts it, as protocol/gateway/packets.h
 * says. */
#include <malloc.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>

#include "gateway/confine.h"
#include "gateway/connection.h"
#include "lib/base/log.h"
#include "protocol/gateway/packets.h"

#define DATAGRAM_LIMIT 1500
#define OUT_OF_DESCRIPTORS_PAUSE_MS 50

static int load_names(struct gateway *gateway, struct error *err)
{
    auto_buffer struct buffer content = {0};
    int result = io_read_to_end(GATEWAY_FD_NAMES, NAMES_FILE_LIMIT, &content);

    if (result < 0)
        return error_set(err, result, "read the table of names");
    return names_load(buffer_bytes(&content), GATEWAY_FD_NAMES, &gateway->names, err);
}

static void answer_datagram(struct gateway *gateway)
{
    uint8_t message[DATAGRAM_LIMIT];
    auto_buffer struct buffer reply = {0};
    struct sockaddr_in client;
    socklen_t size = sizeof(client);
    ssize_t got =
        recvfrom(GATEWAY_FD_DNS, message, sizeof(message), 0, (struct sockaddr *)&client, &size);

    if (got > 0)
        gateway_answer(gateway, bytes_of(message, got), &reply);
    if (reply.len)
        (void)sendto(GATEWAY_FD_DNS, reply.ptr, reply.len, 0, (struct sockaddr *)&client, size);
}

static void accept_connection(struct gateway *gateway)
{
    int guest = accept4(GATEWAY_FD_LISTENER, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (guest >= 0)
        connection_start(gateway, guest);
    else if (errno == EMFILE || errno == ENFILE)
        clock_sleep_ms(OUT_OF_DESCRIPTORS_PAUSE_MS);
}

static int serve(struct gateway *gateway, struct error *err)
{
    struct pollfd watches[] = {
        {GATEWAY_FD_CONTROL, POLLIN}, {GATEWAY_FD_DNS, POLLIN}, {GATEWAY_FD_LISTENER, POLLIN}};

    for (;;) {
        if (poll(watches, COUNT_OF(watches), FOREVER) < 0 && errno != EINTR)
            return error_set(err, errno, "wait for the guest");
        if (watches[0].revents)
            view_release(&(struct view *){gateway_view(gateway)});
        if (watches[1].revents)
            answer_datagram(gateway);
        if (watches[2].revents)
            accept_connection(gateway);
    }
}

int main(int argc, char **argv)
{
    static struct gateway gateway = {
        GATEWAY_FD_CONTROL, PTHREAD_MUTEX_INITIALIZER, {PTHREAD_MUTEX_INITIALIZER}};
    struct error err;

    log_set_name("berth-gateway");
    if (argc != 2 || !text_equal(argv[1], GATEWAY_PROTOCOL)) {
        log_error("berth starts this program by itself; see berth --help");
        return EXIT_FAILURE;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    mallopt(M_ARENA_MAX, 1);
    packets_prepare();
    if (confine_process(&err) == 0 && confine_system_calls(&err) == 0 &&
        load_names(&gateway, &err) == 0)
        (void)serve(&gateway, &err);
    (void)packet_send(GATEWAY_FD_CONTROL,
                      &(struct gateway_packet){PACKET_FAILED, {.why = err.text}}, -1, 0);
    _exit(EXIT_FAILURE);
}
