/* How many VMs are live, how much memory they were promised, and how much the host really has. */
#pragma once

#include "node/sandbox/sandbox.h"

struct headroom {
    int64_t reserve_bytes; /* what is to stay free */
    int64_t room_bytes;    /* what is free beyond that; may be negative */
};

/* Looks at the host again. Admission goes by the latest look. */
struct headroom capacity_measure(const struct config *config);
struct headroom capacity_measure_disk(const struct node *node);
/* Whether there is room for what can wait: the pool, and sandboxes that pressure has suspended. */
bool capacity_is_ample(void);

/* Refuses as the next does, if the host has no memory to spare. */
int capacity_check_host(struct error *err);
/* Counts the sandbox in before its VM starts, or refuses with the reason "no_capacity". */
int capacity_admit(struct sandbox *sandbox, const json_t *machine, struct error *err);
/* Counts in a VM that is live already. */
void capacity_count(struct sandbox *sandbox, const json_t *machine);
void capacity_release(struct sandbox *sandbox);

/* Admits nothing more, and says how many VMs are live or starting. */
int capacity_close(void);

/* Adds what node.info says of all this. */
void capacity_describe(const struct node *node, json_t *info);
