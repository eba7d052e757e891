#include "lib/cluster/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

#define GREETING_VERSION 1

void node_connection_close(struct node_connection *connection)
{
    SSL_free(take_pointer(connection->session));
    close_fd(&connection->fd);
}

/* Keepalive ends an idle connection 10 s after its peer is cut off. node_connection_relay detects
 * the same on a busy one. */
static int tune(int fd)
{
    static const int options[][3] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},  {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, 4}, {IPPROTO_TCP, TCP_KEEPINTVL, 1},
        {IPPROTO_TCP, TCP_KEEPCNT, 6},
    };

    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int)) < 0)
            return -errno;
    }
    return 0;
}

/* After a step of TLS that did not succeed: waits until it is worth repeating, or says why not. */
static int wait_to_repeat(struct node_connection *connection, int result, int64_t deadline,
                          struct error *err)
{
    int system_code = errno;
    int cause = SSL_get_error(connection->session, result);
    long verdict = SSL_get_verify_result(connection->session);
    unsigned long failure = ERR_peek_error();
    const char *reason = ERR_reason_error_string(failure);

    ERR_clear_error();
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE)
        return io_wait(connection->fd, cause == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline) <
                       0
                   ? error_say(err, ETIMEDOUT, "it does not answer")
                   : 0;
    if (verdict != X509_V_OK)
        return error_say(err, EACCES, "its certificate is refused: %s",
                         X509_verify_cert_error_string(verdict));
    if (cause == SSL_ERROR_SSL && reason &&
        ERR_GET_REASON(failure) != SSL_R_UNEXPECTED_EOF_WHILE_READING)
        return error_say(err, EACCES, "%s; check cluster-ca and cluster-cert on both", reason);
    return error_say(err, ECONNRESET, "%s",
                     cause == SSL_ERROR_SYSCALL && system_code ? strerror(system_code)
                                                               : "it hung up");
}

int node_connection_handshake(struct node_connection *connection, SSL_CTX *context,
                              int64_t deadline, struct error *err)
{
    int result = tune(connection->fd);

    if (result < 0)
        return error_set(err, result, "set up a socket");
    connection->session = SSL_new(context);
    if (!connection->session || !SSL_set_fd(connection->session, connection->fd))
        return error_say(err, ENOMEM, "OpenSSL cannot start a session");
    ERR_clear_error();
    while ((result = (SSL_is_server(connection->session) ? SSL_accept : SSL_connect)(
                connection->session)) != 1) {
        if (wait_to_repeat(connection, result, deadline, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int node_connection_send_greeting(struct node_connection *connection, int64_t deadline,
                                  struct error *err)
{
    static const uint8_t version = GREETING_VERSION;

    ERR_clear_error();
    for (int result; (result = SSL_write(connection->session, &version, 1)) != 1;) {
        if (wait_to_repeat(connection, result, deadline, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int node_connection_await_greeting(struct node_connection *connection, int64_t deadline,
                                   struct error *err)
{
    uint8_t version = 0;

    ERR_clear_error();
    for (int result; (result = SSL_read(connection->session, &version, 1)) != 1;) {
        if (wait_to_repeat(connection, result, deadline, err) < 0)
            return error_pass(err);
    }
    if (version != GREETING_VERSION)
        return error_say(err, EPROTONOSUPPORT, "it speaks version %d; upgrade berth", version);
    return 0;
}
