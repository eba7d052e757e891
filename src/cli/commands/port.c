/* Commands that reach servers in a sandbox. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdio.h>

#include "cli/client/references.h"
#include "cli/client/tunnel.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"
#include "lib/base/thread.h"

#define CONNECTION_LIMIT 512

static const struct option_rule port_options[] = {
    {"public", 0, NULL, "let anybody reach it, with no token"},
    {"private", 0, NULL, "undo --public or --close"},
    {"close", 0, NULL, "cut its connections, refuse new ones, and print nothing"},
    {0},
};

static int parse_port(const char *text, int64_t lowest, int *ret, struct error *err)
{
    int64_t port;

    if (!text_to_integer(text, lowest, UINT16_MAX, &port))
        return error_say(err, EINVAL, "a port is a number from 1 to 65535, not '%s'", text);
    *ret = (int)port;
    return 0;
}

static int show_port(const struct arguments *arguments, struct error *err)
{
    bool is_public = option_given(arguments, "public"), closes = option_given(arguments, "close");
    int changes = is_public + closes + option_given(arguments, "private"), port = 0;
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *sandbox = NULL;
    auto_arena struct arena arena = {0};
    struct exposure_reply setting = {0};
    struct session_view session = {0};

    if (changes > 1)
        return error_say(err, EINVAL, "give only one of --public, --private and --close");
    if (parse_port(arguments->operands[1], 1, &port, err) < 0 ||
        client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &sandbox, err) < 0)
        return error_pass(err);

    auto_free char *path =
        text_format("/v1/sandboxes/%s/ports/%d/%s", sandbox, port, closes ? "close" : "open");
    struct exposure_body body = {.visibility = is_public ? "public" : "private"};
    struct request request = {"POST", path, exposure_body_message(&body)};
    bool needs_session = !is_public && !closes;
    if ((changes &&
         client_call(&client, &request, &arena, exposure_reply_target(&setting), err) < 0) ||
        (needs_session &&
         port_session_open(&client, sandbox, port, "http", &arena, &session, err) < 0))
        return error_pass(err);

    const char *url = needs_session ? session.attach.host_url : setting.exposure.url;
    if (option_given(arguments, "json"))
        print_whole(needs_session ? session.whole : setting.exposure.whole);
    else if (!closes)
        print_line(url ? url : "");
    return 0;
}

static atomic_int connection_count;

struct connection {
    struct client server; /* only its URL and its home are set */
    struct attach_view attach;
    struct arena arena;
    int socket;
};

static void *carry(void *argument)
{
    auto_free struct connection *connection = argument;
    struct error err;

    if (tunnel_carry(&connection->server, &connection->attach, connection->socket, &err) < 0)
        print_notice("%s", err.text);
    arena_free(&connection->arena);
    close_fd(&connection->socket);
    connection_count--;
    return NULL;
}

static int listen_locally(int port, struct error *err)
{
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    auto_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int on = 1;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) < 0)
        return error_say(err, errno,
                         "cannot listen on port %d: %s; give LOCAL:PORT, or 0:PORT for any", port,
                         strerror(errno));
    printf("127.0.0.1:%d\n", ntohs(address.sin_port));
    (void)fflush(stdout);
    return take_fd(&fd);
}

static int forward(const struct arguments *arguments, struct error *err)
{
    const char *ports = arguments->operands[1], *colon = strchr(ports, ':');
    auto_free char *first = bytes_to_text(bytes_of(ports, strcspn(ports, ":")));
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *sandbox = NULL;
    auto_arena struct arena arena = {0};
    struct session_view session = {0};
    int local = 0, port = 0;

    if (parse_port(first, 0, &local, err) < 0 ||
        parse_port(colon ? colon + 1 : ports, 1, &port, err) < 0 ||
        client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &sandbox, err) < 0)
        return error_pass(err);

    auto_fd int listener = listen_locally(local, err);
    while (listener >= 0) {
        auto_fd int socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (socket < 0 || connection_count >= CONNECTION_LIMIT)
            continue;
        if (!session.id &&
            port_session_open(&client, sandbox, port, "tcp", &arena, &session, err) < 0)
            break;

        struct connection *connection = alloc_zeroed(sizeof(*connection));
        connection->server =
            (struct client){.url = arena_text(&connection->arena, client.url), .home = client.home};
        connection->attach = attach_view_clone(&session.attach, &connection->arena);
        connection->socket = take_fd(&socket);
        connection_count++;
        if (thread_start(carry, connection, NULL) < 0)
            (void)carry(connection);
    }
    return error_pass(err);
}

const struct command port_commands[] = {
    {.name = "port",
     .synopsis = "ID PORT",
     .summary = "Print a URL for a web server in a sandbox",
     .details = "A port is private, so the URL holds a token. It opens that port alone, for a day.",
     .options = {port_options, json_options},
     .min_operands = 2,
     .max_operands = 2,
     .run = show_port},
    {.name = "forward",
     .synopsis = "ID [LOCAL:]PORT",
     .summary = "Carry TCP from a port on this host's loopback to one in a sandbox",
     .details =
         "Prints the local address, and runs until it is ended. A LOCAL of 0 takes any port.",
     .min_operands = 2,
     .max_operands = 2,
     .run = forward},
    {0},
};
