/* Writes a process's stdin, which has one writer at a time. Nothing here waits for the process to
 * read, since the process may be waiting for this same thread to read its output. */
#pragma once

#include <poll.h>

#include "server/api/process_feed.h"

struct process_stdin {
    int fd;
    int64_t accepted;    /* the offset up to which the guest has the input */
    int64_t next_offset; /* where what was queued ends */
    size_t unanswered;   /* writes and closes */
    struct buffer unsent;
};

#define auto_process_stdin __attribute__((cleanup(process_stdin_hang_up)))
#define PROCESS_STDIN_CLOSED {.fd = -1}

/* Becomes the writer of the feed's process. */
int process_stdin_open(struct process_stdin *input, const struct process_feed *feed,
                       struct error *err);
/* Gives what is queued a moment to arrive, before a hang-up. */
void process_stdin_deliver(struct process_stdin *input);
/* Closes the connection. The process's stdin stays open. */
void process_stdin_hang_up(struct process_stdin *input);

/* Bytes before next_offset are a resend, and are dropped. An offset beyond it is a bad_value. */
int process_stdin_queue(struct process_stdin *input, int64_t offset, struct bytes data,
                        struct error *err);
void process_stdin_queue_end(struct process_stdin *input);
bool process_stdin_has_room(const struct process_stdin *input);

struct pollfd process_stdin_watch(const struct process_stdin *input);
/* Sends what fits now. 1 if the oldest unanswered write or close has arrived in the guest, else 0.
 * After an error the writer is closed. */
int process_stdin_advance(struct process_stdin *input, struct error *err);
