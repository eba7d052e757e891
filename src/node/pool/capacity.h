/* How many VMs are live, how much memory they were promised, and how much the host really has. */
#pragma once

#include "node/state.h"
#include "protocol/node/node_calls.h"

struct headroom {
    int64_t reserve_bytes; /* what is to stay free */
    int64_t room_bytes;    /* what is free beyond that; may be negative */
};

/* Measures the host's memory. Admission goes by the latest measurement. */
struct headroom capacity_measure(const struct config *config);
struct headroom capacity_measure_disk(const struct node *node);
/* Whether there is room for what can wait: the pool, and sandboxes that pressure has suspended. */
bool capacity_is_ample(void);

/* What one VM counts for. It starts as {0}, and only these functions change it. */
struct capacity_share {
    int64_t memory_mib;
    bool is_starting;
};

/* Refuses with REASON_NO_CAPACITY if the host has no memory to spare. */
int capacity_check_host(struct error *err);
/* Counts a VM in before it starts, or refuses with REASON_NO_CAPACITY. */
int capacity_admit(const struct node *node, struct capacity_share *share,
                   const struct machine *machine, struct error *err);
/* Counts in a VM that is live already. */
void capacity_count(struct capacity_share *share, const struct machine *machine);
void capacity_release(struct capacity_share *share);

/* Admits nothing more from now on, and returns how many VMs are live or starting. */
int capacity_close(void);

struct node_capacity capacity_describe(const struct node *node, struct arena *arena);
