#include "keeper/monitor/start.h"

#include "keeper/monitor/disk_guard.h"
#include "keeper/monitor/fence.h"
#include "keeper/monitor/freeze.h"
#include "keeper/monitor/guest.h"
#include "keeper/monitor/saved.h"
#include "keeper/monitor/vm_watch.h"
#include "lib/netns/namespace.h"

/* The worker lists the guest's commands, and may have to tell it of each that has ended. */
#define TAKE_OVER_TIMEOUT_MS 120000

int keeper_prepare(struct keeper *keeper, const struct vm_start *request, struct error *err)
{
    struct cgroup_limits limits = vmm_limits_for(&request->machine);
    struct sandbox_cgroup *cgroup = &keeper->cgroup;

    keeper->machine = machine_clone(&request->machine, &keeper->arena);
    keeper->claimed = request->identity != NULL;
    keeper->disk_reserve_bytes = request->disk_reserve_bytes;
    if ((request->adopt ? jail_reopen : jail_prepare)(keeper->dir, &limits, cgroup, err) < 0)
        return error_wrap(err, "%s the VM",
                          request->adopt     ? "adopt"
                          : request->restore ? "restore"
                                             : "boot");
    if (cgroup_join(&cgroup->parts[CGROUP_MONITOR]) < 0)
        return error_set(err, errno, "join the sandbox's cgroup");
    return worker_start(keeper->dir, &cgroup->parts[CGROUP_CONFINED], &keeper->worker, err);
}

static int start_network(struct keeper *keeper, struct namespaces namespaces,
                         const struct vm_start *request, struct error *err)
{
    if (network_start(keeper->dir, namespaces, &keeper->cgroup.parts[CGROUP_CONFINED],
                      &keeper->network, err) < 0)
        return error_pass(err);
    return keeper_apply_policy(keeper, &request->network, err);
}

static int start_new(struct keeper *keeper, struct vmm_spec *spec, const struct vm_start *request,
                     struct wake *wake, struct error *err)
{
    /* The policy comes first, since a restored guest's processes connect as soon as they run. */
    if (network_make_namespaces(&spec->namespaces, err) < 0 ||
        start_network(keeper, spec->namespaces, request, err) < 0)
        return error_pass(err);
    if (!request->restore) {
        if (fence_admit(err) < 0 || vmm_boot(spec, &keeper->vmm, err) < 0 || fence_guard(err) < 0 ||
            vmm_limit(keeper->vmm, &request->rates, err) < 0 ||
            guest_connect(keeper, GUEST_BOOT_TIMEOUT_MS, err) < 0)
            return error_pass(err);
        return guest_trust(keeper, err);
    }
    if (vmm_restore(spec, request->restore, &keeper->vmm, err) < 0 ||
        vmm_limit(keeper->vmm, &request->rates, err) < 0 || fence_admit(err) < 0 ||
        fence_guard(err) < 0 ||
        (text_equal(request->restore, SANDBOX_SAVED) &&
         saved_spend(keeper, &spec->files, wake, err) < 0) ||
        vmm_resume(keeper->vmm, err) < 0)
        return error_pass(err);
    return guest_connect(keeper, GUEST_ANSWER_TIMEOUT_MS, err);
}

/* A paused guest must run for a moment to meet its new keeper. */
static int start_adopted(struct keeper *keeper, const struct vmm_spec *spec,
                         const struct vm_start *request, struct error *err)
{
    struct namespaces namespaces;
    bool paused = false;

    if (fence_is_in_use())
        return error_say(err, ESRCH, "on a cluster's node, a VM ends with its keeper");
    if (vmm_adopt(spec, &keeper->vmm, &namespaces, &paused, err) < 0 ||
        start_network(keeper, namespaces, request, err) < 0 ||
        (paused && vmm_resume(keeper->vmm, err) < 0))
        return error_pass(err);
    return guest_connect(keeper, GUEST_ANSWER_TIMEOUT_MS, err);
}

static enum guest_history history_of(const struct vm_start *request)
{
    if (request->history > HISTORY_FRESH)
        return request->history;
    /* The boot snapshot of such a template holds a running command, as a fork's source may. */
    return request->restore && request->machine.template.start ? HISTORY_BRANCHED : HISTORY_FRESH;
}

static int start(struct keeper *keeper, struct vmm_spec *spec, const struct vm_start *request,
                 struct wake *wake, struct error *err)
{
    struct keeper_command take_over = {COMMAND_START_PROCESSES, .timeout_ms = TAKE_OVER_TIMEOUT_MS,
                                       .history = history_of(request), .output = request->output};
    struct network_counters unused;

    if ((request->adopt ? start_adopted(keeper, spec, request, err)
                        : start_new(keeper, spec, request, wake, err)) < 0 ||
        (request->identity && guest_prepare(keeper, request->identity, err) < 0) ||
        worker_do(keeper->worker, take_over, err) < 0)
        return error_pass(err);
    keeper->serves_logs = true;

    /* Counting shows that the dialler has started, which nothing has waited for. */
    if (network_count(keeper->network, &unused, err) < 0 ||
        (!request->identity && !request->helper && guest_warm_up(keeper, err) < 0))
        return error_pass(err);

    bool paused = request->adopt && file_exists(keeper->dir, PAUSED_MARK);
    if (paused && guest_freeze(keeper, err) < 0)
        return error_pass(err);
    int result = thread_start(keeper_watch_vm, keeper, NULL);
    if (result == 0)
        result = thread_start(disk_guard_run, keeper, NULL);
    if (result < 0)
        return error_set(err, result, "watch the VM");
    keeper_set_state(keeper, paused ? KEEPER_PAUSED : KEEPER_RUNNING);
    return 0;
}

int keeper_start_vm(struct keeper *keeper, const struct vm_start *request, struct error *err)
{
    struct wake wake = {0};
    struct vmm_spec spec = {
        .dir = keeper->dir,
        .machine = &keeper->machine,
        .files = machine_files_of(&keeper->machine, &keeper->arena),
        .worker = keeper->worker,
        .cgroup = &keeper->cgroup.parts[CGROUP_VMM],
        /* Nothing would enforce the lease on a VM with no keeper. */
        .ends_with_thread = fence_is_in_use(),
    };

    if (start(keeper, &spec, request, &wake, err) < 0) {
        saved_recover(keeper, &spec.files, &wake);
        return error_pass(err);
    }
    return 0;
}
