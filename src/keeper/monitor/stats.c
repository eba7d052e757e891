#include "keeper/monitor/stats.h"

#include "keeper/monitor/keeper.h"
#include "lib/vmm/vmm.h"

#define BUSY_CPU_PERCENT 5
/* Over less time than this, a single timer tick could pass for work. */
#define SHORTEST_SAMPLE_MS 200
#define USAGE_TIMEOUT_MS 1000

static void sample_activity(struct guest_activity *activity, int64_t cpu_usec,
                            const struct network_counters *network)
{
    int64_t elapsed_ms = clock_steady_ms() - activity->sampled_at_ms;
    /* The dialler's numbers may be anything, so the sum must be allowed to wrap. */
    uint64_t network_use = (uint64_t)network->tx_bytes + (uint64_t)network->rx_bytes +
                           (uint64_t)network->total_connections;

    if (elapsed_ms < SHORTEST_SAMPLE_MS)
        return;
    /* With no earlier sample, nothing says that the guest was idle. */
    if (!activity->sampled_at_ms || network_use != activity->network_use ||
        (cpu_usec - activity->cpu_usec) / 10 > elapsed_ms * BUSY_CPU_PERCENT)
        activity->last_ms = clock_wall_ms();
    *activity =
        (struct guest_activity){clock_steady_ms(), cpu_usec, network_use, activity->last_ms};
}

static struct guest_usage ask_guest(struct keeper *keeper)
{
    struct keeper_command command = {COMMAND_REPORT_GUEST_USAGE, .timeout_ms = USAGE_TIMEOUT_MS};
    struct keeper_reply reply;
    const struct keeper_result *usage = &reply.result;
    struct error ignored;

    if (keeper->state != KEEPER_RUNNING || keeper->waits_for_disk ||
        child_call(keeper->worker->child, command, NO_FDS, &reply, &ignored) < 0)
        return (struct guest_usage){0};
    return (struct guest_usage){
        .pids_current = some_integer(usage->tasks),
        .pids_max = some_integer(usage->task_limit),
        .guest_memory_bytes = some_integer(usage->memory_bytes),
        .guest_cache_bytes = some_integer(usage->cache_bytes),
        .disk_bytes = some_integer(usage->disk_bytes),
        .disk_max_bytes = some_integer(usage->disk_limit),
    };
}

int keeper_report_stats(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;
    struct stats_request request = {0};
    struct network_counters network;
    struct keeper_reply activity;
    struct vmm_usage usage;

    if (call_decode(call, stats_request_target(&request), err) < 0 ||
        vmm_measure(vmm_process(keeper->vmm), &usage, err) < 0 ||
        network_count(keeper->network, &network, err) < 0 ||
        child_call(keeper->worker->child, (struct keeper_command){COMMAND_REPORT_ACTIVITY}, NO_FDS,
                   &activity, err) < 0)
        return error_pass(err);
    sample_activity(&keeper->activity, usage.cpu_usec, &network);

    struct sandbox_stats stats = {
        .network = network,
        .vcpus = keeper->machine.size.vcpus,
        .memory_max_bytes = keeper->machine.size.memory_mib * MIB,
        .cpu_usec = usage.cpu_usec,
        .memory_bytes = usage.memory_bytes < 0 ? 0 : usage.memory_bytes,
        .running_commands = activity.result.running_commands,
        .last_command_activity_ms = activity.result.last_command_activity_ms,
        .open_calls = activity.result.open_calls,
        .last_call_ms = activity.result.last_call_ms,
        .last_guest_activity_ms = keeper->activity.last_ms,
    };
    if (request.guest)
        stats.guest = ask_guest(keeper);
    call_set_result(call, sandbox_stats_message(&stats));
    return 0;
}
