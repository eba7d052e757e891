/* What the link's files share. link_pipe.c makes replaceable pipes into one reliable run of frames,
 * link_stream.c puts streams on that, and link_host.c and link_guest.c are the two ends.
 *
 * A sender writes to the pipe itself, without blocking. One thread, the pump, reads, and writes
 * what did not fit. Functions here want link->lock held unless they say otherwise. */
#pragma once

#include "lib/base/io.h"
#include "lib/base/thread.h"
#include "protocol/link/link_frame.h"

/* A message may be sent while any credit is left, so a stream buffers at most this much and one
 * more message. */
#define STREAM_WINDOW (256 * KIB)
/* What a message costs beside its payload, so that empty ones are not free. */
#define MESSAGE_COST 256
/* Senders wait while this much is unacknowledged. */
#define BACKLOG_LIMIT (2 * MIB)
#define STREAM_BUCKETS 64

struct queued_message {
    struct queued_message *next;
    enum message_type type;
    struct buffer payload;
};

struct stream {
    struct link *link;
    struct stream *next; /* in its bucket, until it has ended */
    uint64_t id;
    pthread_cond_t changed;
    struct queued_message *first, *last;
    int64_t send_credit;
    int64_t peer_credit;
    int64_t consumed; /* and not yet given back as credit */
    bool cancelled;
    bool ended;
    struct error ending;
};

struct link_pipe {
    int fd;
    bool greeted; /* the hellos have passed, so frames may follow */
    bool full;    /* the pump is waiting for room */
    int write_failure;
    struct buffer greeting; /* goes out before any frame */
    struct buffer input;    /* the pump's own: it needs no lock */
};

/* Offsets count the bytes of whole frames in one direction of an epoch. */
struct link_ledger {
    uint64_t epoch;
    struct buffer backlog; /* the frames from base on */
    uint64_t base;
    uint64_t acknowledged;
    uint64_t written;
    uint64_t received;
    uint64_t reported;      /* the highest ack sent */
    struct link_frame head; /* of the frames being joined, while head.more */
    struct buffer joined;
};

/* What differs between the ends. */
struct link_end {
    /* Consumes what it can of pipe.input. Called without the lock. */
    int (*take_input)(struct link *link);
    int (*take_open)(struct link *link, const struct link_frame *frame);
    /* Wakes and waits for the end's threads, and frees what is its own. Without the lock. */
    void (*finish)(struct link *link);
};

struct link {
    const struct link_end *end;
    pthread_mutex_t lock;
    int wake_fd;     /* interrupts the pump's wait */
    int stop_wishes; /* the pump returns while there are any */
    struct link_pipe pipe;
    struct link_ledger ledger;
    struct stream *streams[STREAM_BUCKETS];
    size_t stream_count;
    struct buffer spares[4]; /* for bulk messages, since fresh memory is slow under emulation */
    size_t spare_count;
    bool failed;
    struct error failure;
};

/* link_pipe.c */

/* Aborts if there is no descriptor to be had, as when there is no memory. */
int link_new_event(void);
void link_init(struct link *link, const struct link_end *end);
void link_wake_pump(struct link *link);
/* Closes the old pipe. fd may be -1. No pump may be running. */
void link_set_pipe(struct link *link, int fd);
void link_begin_epoch(struct link *link, uint64_t epoch);
/* Resumes sending at the offset that the peer has received. False if that offset is impossible. */
bool link_rewind(struct link *link, uint64_t peer_received);
bool link_has_room(const struct link *link);
/* Splits the frame if need be. Nothing is written before link_flush. */
void link_queue(struct link *link, struct link_frame frame);
void link_flush(struct link *link);
/* Acts on the whole frames at the start of in. 0 or -EPROTO. */
int link_take_frames(struct link *link, struct bytes *in);
/* Without the lock: waits once, then writes and reads. 0, -ECONNRESET, -EPROTO, -ETIMEDOUT,
 * -ECANCELED when told to stop or when rival_fd is readable, or a write's error. */
int link_pump(struct link *link, int rival_fd, int64_t deadline);

/* link_stream.c */

struct stream *streams_find(struct link *link, uint64_t id);
struct stream *stream_new(struct link *link, uint64_t id);
/* Waits for credit and room, then queues the frame. */
int stream_queue(struct stream *stream, struct link_frame frame, int timeout_ms, struct error *err);
/* Tells the peer, with the failure if there is one, and frees the stream. */
void stream_release(struct stream *stream, const struct error *failure);
/* A joined frame that concerns an open or closed stream. 0 or -EPROTO. */
int streams_take_frame(struct link *link, const struct link_frame *frame);
void streams_wake(struct link *link);
enum unread_messages {
    UNREAD_KEPT,
    UNREAD_DROPPED,
};
void streams_end(struct link *link, const struct error *why, enum unread_messages unread);
