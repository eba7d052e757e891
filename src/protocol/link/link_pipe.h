/* Carries the link's frames over a pipe that may be replaced at any time, and resends what was
 * lost.
 *
 * A sender writes to the pipe itself, without blocking. One thread, the pump, reads, and writes
 * what did not fit. These functions need link->lock unless they say otherwise. */
#pragma once

#include "protocol/link/link_state.h"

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
