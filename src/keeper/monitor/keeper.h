/* A keeper owns one VM, its network, the link to its guest and its logs. It is three processes. The
 * monitor, in this folder, has berth's privileges and makes every decision. It leaves all that the
 * guest, the VMM, the gateway or a resolver may say to the worker and the dialler, which have none.
 *
 * This file has the monitor's state. */
#pragma once

#include "keeper/monitor/network/network.h"
#include "keeper/monitor/vmm/vmm.h"
#include "lib/base/thread.h"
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
    uint64_t network_use;
    int64_t last_ms;
};

struct keeper {
    int dir;

    /* These do not change once the VM has started. */
    struct arena arena;
    struct machine machine;
    struct sandbox_cgroup cgroup;
    struct worker *worker;

    /* Held through each lifecycle call. The rest is written only under it. */
    pthread_mutex_t lifecycle;
    struct guest_identity identity; /* the last that the guest was given */
    struct arena identity_arena;
    struct text_map placeholders; /* the variables that stand for the guest's secrets */
    struct arena placeholders_arena;
    bool placeholders_are_new;
    struct vmm *vmm;
    struct network *network;
    _Atomic bool claimed;
    _Atomic bool serves_logs;    /* the worker has taken over the guest's commands */
    _Atomic bool is_fenced;      /* running, but with its CPUs stopped for want of a lease */
    _Atomic bool waits_for_disk; /* the same, for want of room on the host */
    _Atomic int64_t disk_reserve_bytes;
    struct guest_activity activity;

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

/* With the lifecycle lock held. The guest learns of new placeholders at its next prepare. */
int keeper_apply_policy(struct keeper *keeper, const struct vm_policy *policy, struct error *err);
