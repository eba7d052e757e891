/* The part of QMP, the protocol of QEMU's monitor, that berth speaks. */
#pragma once

#include "protocol/codec/codec.h"

/* How long QEMU may take to answer. A pause waits for the guest's writes to reach the disk. */
#define QMP_TIMEOUT_MS 120000

/* A command sets those that it takes. */
struct qmp_arguments {
    const char *uri;      /* migrate, migrate-incoming */
    const char *filename; /* xen-save-devices-state */
    struct optional_flag live;
    const char *id; /* block_set_io_throttle, which needs all six rates */
    struct optional_integer bps, iops, bps_rd, bps_wr, iops_rd, iops_wr;
    struct optional_integer max_bandwidth; /* migrate-set-parameters */
};

struct qmp_command {
    const char *execute;
    int64_t id;
    const struct qmp_arguments *arguments; /* or NULL */
};

/* What berth reads of a result, or of an event's data. */
struct qmp_details {
    char status[32];
    char action[32];
    bool running;
};

struct qmp_refusal {
    const char *desc;
};

/* A greeting, an event, or the reply to the command with that id. */
struct qmp_message {
    const char *event;
    struct qmp_details data;
    struct optional_integer id;
    const struct qmp_details *result; /* NULL for a refusal */
    struct qmp_refusal error;
};

MESSAGE(qmp_arguments);
MESSAGE(qmp_command);
MESSAGE(qmp_details);
MESSAGE(qmp_refusal);
MESSAGE(qmp_message);
