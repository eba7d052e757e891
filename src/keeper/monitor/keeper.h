/* The keeper owns one VM, its network, the link to its guest and its output logs. */
#pragma once

#include "keeper/monitor/network/network.h"
#include "keeper/worker/processes.h"
#include "lib/base/thread.h"
#include "lib/vmm/vmm.h"
#include "protocol/keeper/folder.h"

enum keeper_state {
    KEEPER_STARTING,
    KEEPER_RUNNING,
    KEEPER_PAUSED,
    KEEPER_ENDING
};

/* The VM's use of the host when it was last looked at, and when that use last showed it at work. */
struct guest_activity {
    int64_t sampled_at_ms;
    int64_t cpu_usec;
    int64_t network_use;
    int64_t last_ms;
};

struct keeper {
    int dir;
    struct link *link;

    /* Held through each lifecycle call. The rest is written only under it. */
    pthread_mutex_t lifecycle;
    json_t *machine;
    json_t *identity;     /* the last that the guest was given */
    json_t *placeholders; /* the variables that stand for its secrets */
    bool placeholders_are_new;
    struct vmm *vmm;
    struct network *network;
    struct processes *processes;
    _Atomic bool claimed;
    _Atomic bool is_fenced;      /* running, but with its CPUs stopped for want of a lease */
    _Atomic bool waits_for_disk; /* the same, for want of room on the host */
    _Atomic int64_t disk_reserve_bytes;
    struct guest_activity activity;

    /* Process and file calls. */
    _Atomic int open_calls;
    _Atomic int64_t last_call_ms;

    /* Held briefly, so that other calls can read the state during a lifecycle call. */
    pthread_mutex_t state_lock;
    pthread_cond_t state_changed;
    enum keeper_state state;
    const char *condition; /* one of protocol/condition.h, or empty */
    int watch_count;
};

static inline bool keeper_is_frozen(const struct keeper *keeper)
{
    return keeper->is_fenced || keeper->waits_for_disk;
}

void keeper_set_state(struct keeper *keeper, enum keeper_state state);
void keeper_set_condition(struct keeper *keeper, const char *condition);
/* vm.watch, which needs no lifecycle lock. The context is the keeper. */
int keeper_report_conditions(void *context, struct call *call, struct error *err);
/* Waits out KEEPER_STARTING. */
enum keeper_state keeper_await_state(struct keeper *keeper);

/* With the lifecycle lock held: frees the VM and the network and closes the logs. The process
 * exits next. */
void keeper_end(struct keeper *keeper);
/* Writes SANDBOX_ENDED. */
void keeper_record_end(struct keeper *keeper, const char *state, const char *reason,
                       const char *message);

/* A thread that ends the keeper when its VM exits, or its guest halts or breaks the protocol. */
void *keeper_watch_vm(void *keeper);

/* The context is the keeper, and the lifecycle lock is held. */
int keeper_start_vm(void *context, struct call *call, struct error *err);
/* From a request's {policy, operator}. The guest learns of new placeholders at its next prepare. */
int keeper_apply_policy(struct keeper *keeper, const json_t *request, struct error *err);
int keeper_report_stats(void *context, struct call *call, struct error *err);
extern const struct call_handler lifecycle_calls[];
