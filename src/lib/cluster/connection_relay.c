/* Unlike lib/http/relay.c, this tells a hang-up from a half-close, and delivers what was sent
 * before a hang-up even while the other side is still sending: a refusal in the middle of an
 * upload. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "lib/cluster/connection.h"

#define PIECE_SIZE SSL3_RT_MAX_PLAIN_LENGTH
#define SILENCE_LIMIT_MS 10000
#define SILENCE_CHECK_MS 1000

struct way {
    uint8_t piece[PIECE_SIZE];
    struct bytes pending;
    bool is_drained; /* its source has ended */
    bool is_done;
};

struct relay {
    struct node_connection *connection;
    int local;
    struct way out, in;
    bool local_hung_up, peer_hung_up, is_broken;
    short local_wants, remote_wants; /* poll events */
};

static void note_stall(struct relay *relay, int cause)
{
    ERR_clear_error();
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE)
        relay->remote_wants |= cause == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    else
        relay->is_broken = true;
}

/* These two return false when they have to wait. */
static bool move_out(struct relay *relay)
{
    SSL *session = relay->connection->session;
    struct way *way = &relay->out;

    if (way->is_done)
        return false;
    if (!way->pending.len && !way->is_drained) {
        ssize_t got = recv(relay->local, way->piece, PIECE_SIZE, 0);

        if (got < 0 && errno == EAGAIN) {
            relay->local_wants |= POLLIN;
            return false;
        }
        way->is_drained = got <= 0;
        way->pending = bytes_of(way->piece, got > 0 ? got : 0);
    }

    int put = way->is_drained ? SSL_shutdown(session)
                              : SSL_write(session, way->pending.ptr, (int)way->pending.len);
    if (put < (way->is_drained ? 0 : 1)) {
        note_stall(relay, SSL_get_error(session, put));
        return false;
    }
    way->is_done = way->is_drained;
    if (!way->is_done)
        way->pending = bytes_of(way->pending.ptr + put, way->pending.len - put);
    return true;
}

/* What the local side no longer takes is dropped, so that the peer gets to see the hang-up. */
static bool move_in(struct relay *relay)
{
    SSL *session = relay->connection->session;
    struct way *way = &relay->in;

    if (way->is_done)
        return false;
    if (!way->pending.len) {
        int got = SSL_read(session, way->piece, PIECE_SIZE);
        int cause = SSL_get_error(session, got);

        if (cause == SSL_ERROR_ZERO_RETURN) {
            (void)shutdown(relay->local, SHUT_WR);
            return way->is_done = true;
        }
        if (got <= 0) {
            note_stall(relay, cause);
            return false;
        }
        way->pending = bytes_of(way->piece, got);
    }

    ssize_t put = send(relay->local, way->pending.ptr, way->pending.len, MSG_NOSIGNAL);
    if (put < 0 && errno == EAGAIN) {
        relay->local_wants |= POLLOUT;
        return false;
    }
    way->pending =
        put < 0 ? (struct bytes){0} : bytes_of(way->pending.ptr + put, way->pending.len - put);
    return true;
}

static bool has_unsent(int fd)
{
    int count = 0;

    return ioctl(fd, TIOCOUTQ, &count) == 0 && count > 0;
}

/* Keepalive sends no probe while anything is unsent. TCP_USER_TIMEOUT would cover that, but it also
 * ends a connection whose peer is healthy and merely not reading, as a slow reader of output does.
 */
static bool is_cut_off(int fd)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof(info);

    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
           (info.tcpi_retransmits > 1 || info.tcpi_probes > 1) &&
           min_size(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) >= SILENCE_LIMIT_MS;
}

static void wait_for_either(struct relay *relay)
{
    int fd = relay->connection->fd;
    struct pollfd watched[] = {
        {relay->local_hung_up ? -1 : relay->local, relay->local_wants},
        {relay->peer_hung_up ? -1 : fd, (short)(relay->remote_wants | POLLRDHUP)},
    };

    if (poll(watched, COUNT_OF(watched), has_unsent(fd) ? SILENCE_CHECK_MS : FOREVER) == 0)
        relay->is_broken = is_cut_off(fd);
    relay->local_hung_up |= watched[0].revents & (POLLHUP | POLLERR);
    relay->peer_hung_up |= watched[1].revents & (POLLRDHUP | POLLHUP | POLLERR);
    relay->is_broken |= watched[1].revents & POLLERR;
    relay->out.is_done |= relay->peer_hung_up;
}

void node_connection_relay(struct node_connection *connection, int local)
{
    auto_free struct relay *relay = alloc_zeroed(sizeof(*relay));
    bool has_hung_up = false;

    relay->connection = connection;
    relay->local = local;
    ERR_clear_error();
    while (!relay->is_broken) {
        relay->local_wants = relay->remote_wants = 0;
        bool moved = move_out(relay);
        if (move_in(relay) || moved)
            continue;

        /* Closing with input unread would reset the connection, and lose what is still on its way.
         */
        if (relay->in.is_done && relay->out.is_done)
            return;
        if (relay->local_hung_up && relay->out.is_done && !has_hung_up)
            has_hung_up = shutdown(connection->fd, SHUT_WR) == 0;
        if (!relay->is_broken)
            wait_for_either(relay);
    }
    /* A reset drops what is unsent, so that no part of a failed call arrives later. */
    (void)setsockopt(connection->fd, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0},
                     sizeof(struct linger));
}
