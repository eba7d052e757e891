/* The state of one end of the link. link_pipe.h makes replaceable pipes into one reliable run of
 * frames, link_stream.h puts streams on that, and link_host.c and link_guest.c are the two ends. */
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
struct link_offsets {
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
    int wake_fd;       /* interrupts the pump's wait */
    int stop_requests; /* the pump returns while there are any */
    struct link_pipe pipe;
    struct link_offsets offsets;
    struct stream *streams[STREAM_BUCKETS];
    size_t stream_count;
    struct buffer spares[4]; /* for bulk messages, since fresh memory is slow under emulation */
    size_t spare_count;
    bool failed;
    struct error failure;
};
