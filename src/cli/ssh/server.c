#include "cli/ssh/server.h"

#include <poll.h>
#include <sys/socket.h>

#include "cli/ssh/channel.h"
#include "lib/base/io.h"
#include "lib/base/thread.h"

#define CHANNEL_LIMIT 256
#define PUMP_SIZE (64 * KIB)

struct server {
    const char *sandbox;
    char *user;
    struct channel *channels[CHANNEL_LIMIT];
};

static int accept_user(ssh_session session, const char *user, void *context)
{
    struct server *server = context;

    free(server->user);
    server->user = text_equal(user, SSH_DEFAULT_USER) ? NULL : text_copy(user);
    return SSH_AUTH_SUCCESS;
}

/* Some clients offer a password or a key without trying none first. */
static int accept_password(ssh_session session, const char *user, const char *password,
                           void *context)
{
    return accept_user(session, user, context);
}

static int accept_key(ssh_session session, const char *user, struct ssh_key_struct *key, char state,
                      void *context)
{
    return accept_user(session, user, context);
}

static struct channel **find_place(struct server *server)
{
    for (size_t i = 0; i < CHANNEL_LIMIT; i++) {
        if (!server->channels[i])
            return &server->channels[i];
    }
    return NULL;
}

static ssh_channel open_session(ssh_session session, void *context)
{
    struct server *server = context;
    struct channel **place = find_place(server);
    ssh_channel channel = place ? ssh_channel_new(session) : NULL;

    if (channel)
        *place = channel_of_session(channel, server->sandbox, server->user);
    return channel;
}

/* Accepts forwards to the sandbox's loopback. For any other message it returns 1, so that libssh
 * refuses it: agents, X11 and remote forwards. */
static int open_forward(ssh_session session, ssh_message message, void *context)
{
    struct server *server = context;
    struct channel **place = find_place(server);

    if (!place || ssh_message_type(message) != SSH_REQUEST_CHANNEL_OPEN ||
        ssh_message_subtype(message) != SSH_CHANNEL_DIRECT_TCPIP)
        return 1;

    const char *host = ssh_message_channel_request_open_destination(message);
    if (!text_equal(host, "localhost") && !text_equal(host, "127.0.0.1") &&
        !text_equal(host, "::1"))
        return 1;

    ssh_channel channel = ssh_message_channel_request_open_reply_accept(message);
    if (channel)
        *place = channel_of_port(channel, server->sandbox,
                                 ssh_message_channel_request_open_destination_port(message));
    return 0;
}

static void *pump(void *context)
{
    const int *ends = context;
    auto_free uint8_t *piece = alloc_zeroed(PUMP_SIZE);
    ssize_t count;

    do {
        (void)io_wait(ends[0], POLLIN, FOREVER);
        count = read(ends[0], piece, PUMP_SIZE);
    } while (count > 0 ? io_write_all(ends[1], bytes_of(piece, count), FOREVER) == 0
                       : count < 0 && (errno == EINTR || errno == EAGAIN));
    (void)shutdown(ends[1], SHUT_WR);
    return NULL;
}

/* libssh wants one socket, and ssh gives two pipes. */
static int join_standard_streams(struct error *err)
{
    static int inward[2] = {STDIN_FILENO}, outward[2] = {0, STDOUT_FILENO};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "make a socket");
    inward[1] = outward[0] = ends[1];

    int result = thread_start(pump, inward, NULL);
    if (result == 0)
        result = thread_start(pump, outward, NULL);
    return result < 0 ? error_set(err, result, "start a thread") : ends[0];
}

/* A host key proves nothing on a local pipe, so each connection gets a new one. */
static int shake_hands(ssh_session session, struct error *err)
{
    ssh_bind bind = ssh_bind_new();
    ssh_key key = NULL;
    int socket = join_standard_streams(err);
    bool is_accepted =
        socket >= 0 && bind && ssh_pki_generate(SSH_KEYTYPE_ED25519, 0, &key) == SSH_OK &&
        ssh_bind_options_set(bind, SSH_BIND_OPTIONS_PROCESS_CONFIG, &(bool){false}) == SSH_OK &&
        ssh_bind_options_set(bind, SSH_BIND_OPTIONS_IMPORT_KEY, key) == SSH_OK &&
        ssh_bind_accept_fd(bind, session, socket) == SSH_OK;

    ssh_bind_free(bind);
    if (socket < 0)
        return error_pass(err);
    ssh_set_auth_methods(session, SSH_AUTH_METHOD_NONE | SSH_AUTH_METHOD_PASSWORD |
                                      SSH_AUTH_METHOD_PUBLICKEY);
    if (!is_accepted || ssh_handle_key_exchange(session) != SSH_OK)
        return error_say(err, EPROTO,
                         "the SSH handshake failed (%s); this command is for ssh to "
                         "run, as `berth ssh-config` sets it up",
                         ssh_get_error(session));
    return 0;
}

/* Any call of libssh may read packets. So the loop sleeps only after a turn in which no packet came
 * and no bytes moved. */
static void serve_connection(struct server *server, ssh_session session, ssh_event event)
{
    struct ssh_counter_struct packets = {0};

    ssh_set_counters(session, NULL, &packets);
    while (ssh_is_connected(session)) {
        struct pollfd watched[1 + CHANNEL_WATCHED * CHANNEL_LIMIT];
        uint64_t packets_before = packets.in_packets;
        bool has_moved = false;
        size_t count = 1;

        if (ssh_event_dopoll(event, 0) == SSH_ERROR)
            break;
        for (size_t i = 0; i < CHANNEL_LIMIT; i++) {
            if (!server->channels[i])
                continue;
            has_moved |= channel_move(server->channels[i]);
            if (channel_has_ended(server->channels[i])) {
                channel_free(take_pointer(server->channels[i]));
                continue;
            }
            channel_watch(server->channels[i], watched + count);
            count += CHANNEL_WATCHED;
        }
        bool has_unsent = ssh_get_poll_flags(session) & SSH_WRITE_PENDING;
        watched[0] = (struct pollfd){ssh_get_fd(session), POLLIN | (has_unsent ? POLLOUT : 0)};
        if (!has_moved && packets.in_packets == packets_before && ssh_is_connected(session))
            (void)poll(watched, count, FOREVER);
    }
    ssh_set_counters(session, NULL, NULL);
}

int ssh_serve(const char *sandbox, struct error *err)
{
    struct server server = {sandbox};
    struct ssh_server_callbacks_struct callbacks = {.userdata = &server,
                                                    .auth_none_function = accept_user,
                                                    .auth_password_function = accept_password,
                                                    .auth_pubkey_function = accept_key,
                                                    .channel_open_request_session_function =
                                                        open_session};
    ssh_session session = ssh_new();
    ssh_event event = ssh_event_new();

    if (!session || !event)
        abort();
    ssh_callbacks_init(&callbacks);
    (void)ssh_set_server_callbacks(session, &callbacks);
    ssh_set_message_callback(session, open_forward, &server);

    int result = shake_hands(session, err);
    if (result == 0 && ssh_event_add_session(event, session) == SSH_OK) {
        serve_connection(&server, session, event);
        (void)ssh_event_remove_session(event, session);
    }
    for (size_t i = 0; i < CHANNEL_LIMIT; i++)
        channel_free(server.channels[i]);
    ssh_event_free(event);
    ssh_free(session);
    free(server.user);
    return result;
}
