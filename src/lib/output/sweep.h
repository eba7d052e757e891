/* Keeps all of a sandbox's records and output within its limits, by dropping the oldest. */
#pragma once

#include "lib/output/record.h"

#define RECORD_LIMIT 10000

struct sweep_limits {
    int64_t bytes;
    size_t ended_records;
    /* The position from which readers still need a process's log, or UINT64_MAX. */
    uint64_t (*needed_from)(void *context, struct uuid id);
    void *context;
};

/* How much may be added before it is time for the next sweep. */
struct sweep_room {
    int64_t bytes;
    int64_t records;
};

/* Safe beside writers and readers. The newest segment of a running process always stays. */
int output_sweep(int dir, struct sweep_limits limits, struct sweep_room *ret, struct error *err);
