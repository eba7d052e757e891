#include "gateway/pump.h"

#include <poll.h>

#define READ_SIZE (64 * KIB)
/* How long the gateway waits for a silent guest on a refused connection. */
#define LOCAL_PATIENCE_MS 30000
#define LINGER_MS 2000

struct pump {
    struct session *session;
    struct transport *sides;
    struct meter *meter;
    bool has_ended[2];
    bool write_failed[2]; /* a write has failed */
    uint8_t *piece;
};

static bool wants_input(const struct pump *pump, enum side from)
{
    const struct session *session = pump->session;

    /* The backlog towards this same side is limited too, since pings and refusals are answered to
     * the side that sent them. */
    return session->state == SESSION_OPEN && !pump->has_ended[from] && !session->is_blocked[from] &&
           session->out[!from].len < SESSION_BACKLOG &&
           session->out[from].len < 2 * SESSION_BACKLOG + SIGNED_BODY_LIMIT;
}

/* 1 if anything moved, or -1 if the guest is gone. An upstream's reset is left to the session,
 * since its answer may have come first. */
static int take_input(struct pump *pump, enum side from)
{
    struct transport *side = &pump->sides[from];
    ssize_t got = side->read(side, pump->piece, meter_portion(pump->meter, READ_SIZE));

    if (got == -EAGAIN)
        return 0;
    if (got < 0 && from == SIDE_GUEST)
        return -1;
    if (got > 0) {
        meter_count(pump->meter, from == SIDE_UPSTREAM, got);
        pump->session->feed(pump->session, from, bytes_of(pump->piece, got));
        return 1;
    }
    pump->has_ended[from] = true;
    if (got < 0)
        pump->session->state = SESSION_BROKEN;
    else
        pump->session->end(pump->session, from);
    return 1;
}

static bool give_output(struct pump *pump, enum side to)
{
    struct buffer *out = &pump->session->out[to];
    size_t done = 0;

    while (done < out->len && !pump->write_failed[to]) {
        ssize_t put = pump->sides[to].write(&pump->sides[to],
                                            &(struct iovec){out->ptr + done, out->len - done}, 1);
        if (put == -EAGAIN)
            break;
        pump->write_failed[to] = put <= 0;
        done += put > 0 ? put : 0;
    }
    done = pump->write_failed[to] ? out->len : done;
    buffer_drop_front(out, done);
    return done > 0;
}

/* Closing on unread input would reset the connection, and could take the answer with it. */
static void linger(struct pump *pump)
{
    struct transport *guest = &pump->sides[SIDE_GUEST];
    int64_t deadline = deadline_after(LINGER_MS);

    guest->close_write(guest);
    while (!pump->has_ended[SIDE_GUEST] && deadline_left(deadline) &&
           transport_read(guest, pump->piece, READ_SIZE, deadline) > 0)
        continue;
}

static struct pollfd watch_side(const struct pump *pump, enum side side)
{
    short events = (short)((wants_input(pump, side) ? POLLIN : 0) |
                           (pump->session->out[side].len ? POLLOUT : 0));

    return (struct pollfd){events ? pump->sides[side].fd : -1, events};
}

enum relay_end pump_run(struct session *session, struct transport sides[2], int cut,
                        struct meter *meter)
{
    auto_free uint8_t *piece = alloc_resize(NULL, READ_SIZE, 1);
    bool is_local = sides[SIDE_UPSTREAM].fd < 0;
    struct pump pump = {session, sides, meter, {false, is_local}, {false, is_local}, piece};

    while (session->state == SESSION_OPEN || session->out[SIDE_GUEST].len) {
        bool moved = false;

        session->advance(session);
        for (enum side side = SIDE_GUEST; side <= SIDE_UPSTREAM; side++) {
            int taken = wants_input(&pump, side) ? take_input(&pump, side) : 0;
            moved |= give_output(&pump, !side) || taken;
            if (taken < 0 || pump.write_failed[SIDE_GUEST])
                return RELAY_BROKEN;
        }
        /* TLS may have buffered input that poll does not show, so the pump waits only after a turn
         * in which nothing moved. */
        struct pollfd watches[] = {
            watch_side(&pump, SIDE_GUEST), watch_side(&pump, SIDE_UPSTREAM), {cut, POLLIN}};
        bool goes_on = moved || (session->state != SESSION_OPEN && !session->out[SIDE_GUEST].len);
        int ready = poll(watches, COUNT_OF(watches),
                         goes_on    ? 0
                         : is_local ? LOCAL_PATIENCE_MS
                                    : FOREVER);
        if (watches[2].revents || (!goes_on && ready == 0))
            return RELAY_BROKEN;
    }
    if (session->state == SESSION_BROKEN) {
        send_queued_output(sides[SIDE_GUEST].fd);
        return RELAY_BROKEN;
    }
    (void)give_output(&pump, SIDE_UPSTREAM);
    linger(&pump);
    return RELAY_FINISHED;
}
