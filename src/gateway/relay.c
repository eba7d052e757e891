#include "gateway/relay.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "lib/base/io.h"

#define READ_SIZE (16 * KIB)
#define SPLICE_SIZE (256 * KIB)
#define LAST_WORDS_MS 2000

/* One direction. It reads only when it has nothing left to write. */
struct flow {
    int from;
    int to;
    struct inspector *inspector; /* or NULL */
    struct meter *meter;
    struct buffer seen; /* read for the inspector */
    bool held;
    int pipe[2];
    size_t piped;
    bool ended;       /* nothing more will be carried */
    bool source_hung; /* poll would report it for ever */
    bool source_reset;
};

static void flow_free(struct flow *flow)
{
    buffer_free(&flow->seen);
    close_fd(&flow->pipe[0]);
    close_fd(&flow->pipe[1]);
}

static bool has_output(const struct flow *flow)
{
    return !flow->ended && (flow->piped || (flow->seen.len && !flow->held));
}

static bool wants_input(const struct flow *flow)
{
    return !flow->ended && !has_output(flow);
}

static ssize_t splice_in(struct flow *flow, uint64_t limit)
{
    if (flow->pipe[0] < 0 && pipe2(flow->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;

    ssize_t got =
        splice(flow->from, NULL, flow->pipe[1], NULL,
               meter_portion(flow->meter, min_size(limit, SPLICE_SIZE)), SPLICE_F_NONBLOCK);
    if (got > 0) {
        flow->piped = got;
        if (flow->inspector)
            inspector_skip(flow->inspector, got);
    }
    return got;
}

static int take_input(struct flow *flow, struct error *err)
{
    uint64_t unwatched = flow->inspector ? inspector_unwatched(flow->inspector) : UINT64_MAX;
    uint8_t *room = unwatched ? NULL : buffer_reserve(&flow->seen, READ_SIZE);
    ssize_t got = room ? read(flow->from, room, READ_SIZE) : splice_in(flow, unwatched);

    if (got > 0)
        meter_count(flow->meter, !flow->inspector, got);
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        flow->ended = true;
        flow->source_reset |= got < 0;
        if (!flow->source_reset)
            (void)shutdown(flow->to, SHUT_WR);
    } else if (got > 0 && room) {
        buffer_commit(&flow->seen, got);
        int inspection = inspector_feed(flow->inspector, bytes_of(room, got), err);
        if (inspection < 0)
            return inspection;
        flow->held = inspection == INSPECTION_HOLD;
    }
    return 0;
}

/* False if the destination is gone. */
static bool give_output(struct flow *flow)
{
    ssize_t put = flow->piped
                      ? splice(flow->pipe[0], NULL, flow->to, NULL, flow->piped, SPLICE_F_NONBLOCK)
                      : write(flow->to, flow->seen.ptr, flow->seen.len);

    if (put < 0)
        return errno == EAGAIN;
    if (flow->piped)
        flow->piped -= put;
    else
        buffer_drop_front(&flow->seen, put);
    return true;
}

/* Watches the socket that flow reads and back writes. */
static struct pollfd watch_source(const struct flow *flow, const struct flow *back)
{
    short events = (short)((wants_input(flow) ? POLLIN : 0) | (has_output(back) ? POLLOUT : 0));

    return (struct pollfd){.fd = events || !flow->source_hung ? flow->from : -1, .events = events};
}

void send_queued_output(int socket)
{
    int nothing_unsent = 1;

    if (setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &nothing_unsent, sizeof(int)) == 0)
        (void)io_wait(socket, POLLOUT, deadline_after(LAST_WORDS_MS));
}

static int advance(struct flow *flow, struct flow *back, short source_events, struct error *err)
{
    flow->source_hung |= (source_events & (POLLHUP | POLLERR)) != 0;
    flow->source_reset |= (source_events & POLLERR) != 0;
    if (wants_input(flow) && (source_events & ~POLLOUT) && take_input(flow, err) < 0)
        return error_pass(err);
    if (has_output(flow) && !give_output(flow))
        flow->ended = back->source_reset = true;
    return 0;
}

enum relay_end relay_run(int guest, int upstream, int cut, struct inspector *inspector,
                         struct meter *meter, struct error *err)
{
    __attribute__((cleanup(flow_free))) struct flow out = {
        .from = guest, .to = upstream, .inspector = inspector, .meter = meter, .pipe = {-1, -1}};
    __attribute__((cleanup(flow_free))) struct flow in = {
        .from = upstream, .to = guest, .meter = meter, .pipe = {-1, -1}};

    while (!out.ended || !in.ended) {
        struct pollfd watches[] = {watch_source(&out, &in), watch_source(&in, &out), {cut, POLLIN}};
        if ((poll(watches, COUNT_OF(watches), FOREVER) < 0 && errno != EINTR) || watches[2].revents)
            return RELAY_BROKEN;
        if (advance(&out, &in, watches[0].revents, err) < 0 ||
            advance(&in, &out, watches[1].revents, err) < 0)
            return RELAY_REFUSED;
        /* What a side sent before its reset is still delivered. */
        if ((in.source_reset && in.ended) || (out.source_reset && out.ended)) {
            send_queued_output(in.source_reset ? guest : upstream);
            return RELAY_BROKEN;
        }
    }
    return RELAY_FINISHED;
}
