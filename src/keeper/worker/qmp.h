/* A client of QEMU's monitor. The guest may have taken QEMU over, so replies are bounded in size
 * and time. */
#pragma once

#include "protocol/vmm/qmp.h"

struct qmp {
    int fd;
    struct buffer input;
    int64_t last_id;
    bool loaded;  /* an event has said that the incoming state is in place */
    bool stalled; /* an event has said that a failed write has stopped the guest */
};

/* Takes a connection, and returns once QEMU accepts commands on it. */
int qmp_open(struct qmp *qmp, int fd, struct error *err);
void qmp_close(struct qmp *qmp);

/* arguments and ret may be NULL. */
int qmp_call(struct qmp *qmp, const char *command, const struct qmp_arguments *arguments,
             struct qmp_details *ret, struct error *err);
int qmp_send(struct qmp *qmp, const char *command, const struct qmp_arguments *arguments,
             struct error *err);
/* Waits for the reply to the last command sent. Replies to earlier ones are dropped. */
int qmp_await(struct qmp *qmp, struct qmp_details *ret, struct error *err);
/* Waits for that reply, or until fd is readable, which gives 1. */
int qmp_await_or_readable(struct qmp *qmp, int fd, struct error *err);
int qmp_await_loaded(struct qmp *qmp, struct error *err);
/* Takes in the events that have arrived, and waits for none. */
void qmp_take_events(struct qmp *qmp);
