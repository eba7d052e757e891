/* A cgroup for each VM, beneath the one that berth is in, on v2 or v1. Where the host does not let
 * berth make one, the VM runs without; vmm_protections tells the operator. */
#pragma once

#include "protocol/codec/json.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_PIDS,
    CONTROLLER_COUNT
};

struct cgroup_limits {
    int64_t memory_bytes;
    int cpu_percent;
    int threads;
};

/* How a new process gets in. Moving a whole process waits for an RCU grace period, and neither of
 * these ways does. */
struct cgroup_entry {
    int unified;                 /* for CLONE_INTO_CGROUP, or -1 */
    int tasks[CONTROLLER_COUNT]; /* v1: the lone thread writes "0" to each that is not -1 */
    bool limited[CONTROLLER_COUNT];
};

#define CGROUP_ENTRY_NONE {.unified = -1, .tasks = {-1, -1, -1}}
#define auto_cgroup_entry __attribute__((cleanup(cgroup_entry_close)))

void cgroup_entry_close(struct cgroup_entry *entry);

/* Names a new cgroup without making it, so that the names can be stored first:
 * {format, CONTROLLER: {path, unified}}. */
json_t *cgroup_plan(void);
/* The same for a given /proc/self/cgroup. */
json_t *cgroup_plan_from(const char *membership, const char *name);

int cgroup_create(const json_t *plan, const struct cgroup_limits *limits,
                  struct cgroup_entry *entry, struct error *err);
/* Safe between clone and exec. 0, or -1 with errno set. */
int cgroup_join(const struct cgroup_entry *entry);
/* Removes whatever part of the plan exists. Takes NULL. */
void cgroup_remove(const json_t *plan);
