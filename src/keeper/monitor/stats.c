/* sandbox.stats: what the VM uses, and when it was last at work. */
#include "keeper/monitor/keeper.h"
#include "protocol/link/fields.h"
#include "protocol/link/system_ops.h"

#define BUSY_CPU_PERCENT 5
/* Over less time than this, a single timer tick could pass for work. */
#define SHORTEST_SAMPLE_MS 200
#define USAGE_TIMEOUT_MS 1000

static void sample_activity(struct guest_activity *activity, int64_t cpu_usec,
                            const json_t *network)
{
    int64_t elapsed_ms = clock_steady_ms() - activity->sampled_at_ms;
    int64_t network_use = json_get_integer(network, "tx_bytes", 0) +
                          json_get_integer(network, "rx_bytes", 0) +
                          json_get_integer(network, "total_connections", 0);

    if (elapsed_ms < SHORTEST_SAMPLE_MS)
        return;
    /* With no earlier sample, nothing says that the guest was idle. */
    if (!activity->sampled_at_ms || network_use != activity->network_use ||
        (cpu_usec - activity->cpu_usec) / 10 > elapsed_ms * BUSY_CPU_PERCENT)
        activity->last_ms = clock_wall_ms();
    *activity =
        (struct guest_activity){clock_steady_ms(), cpu_usec, network_use, activity->last_ms};
}

static void put_number(json_t *object, const char *key, int64_t value)
{
    json_object_set_new(object, key, json_integer(value < 0 ? 0 : value));
}

static void add_guest_usage(struct keeper *keeper, json_t *stats)
{
    auto_buffer struct buffer reply = {0};
    struct error ignored;

    if (keeper->state != KEEPER_RUNNING || keeper->waits_for_disk ||
        link_call(keeper->link, LINK_USAGE, bytes_of(NULL, 0), &reply, USAGE_TIMEOUT_MS, &ignored) <
            0)
        return;
    struct bytes usage = buffer_bytes(&reply);
    put_number(stats, "pids_current", fields_integer(usage, USAGE_TASKS, 0));
    put_number(stats, "pids_max", fields_integer(usage, USAGE_TASK_LIMIT, 0));
    put_number(stats, "guest_memory_bytes", fields_integer(usage, USAGE_MEMORY_BYTES, 0));
    put_number(stats, "guest_cache_bytes", fields_integer(usage, USAGE_CACHE_BYTES, 0));
    put_number(stats, "disk_bytes", fields_integer(usage, USAGE_DISK_BYTES, 0));
    put_number(stats, "disk_max_bytes", fields_integer(usage, USAGE_DISK_LIMIT, 0));
}

int keeper_report_stats(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;
    struct vmm_usage usage;

    if (vmm_usage(keeper->vmm, &usage, err) < 0)
        return error_pass(err);

    json_t *stats = call->result = json_pack("{s:o}", "network", network_counters(keeper->network));
    sample_activity(&keeper->activity, usage.cpu_usec, json_object_get(stats, "network"));
    put_number(stats, "vcpus", json_get_integer(keeper->machine, "vcpus", 0));
    put_number(stats, "memory_max_bytes", json_get_integer(keeper->machine, "memory_mib", 0) * MIB);
    put_number(stats, "cpu_usec", usage.cpu_usec);
    put_number(stats, "memory_bytes", usage.memory_bytes);
    put_number(stats, "running_commands", processes_running(keeper->processes));
    put_number(stats, "last_command_activity_ms", processes_last_activity(keeper->processes));
    put_number(stats, "open_calls", keeper->open_calls);
    put_number(stats, "last_call_ms", keeper->last_call_ms);
    put_number(stats, "last_guest_activity_ms", keeper->activity.last_ms);
    if (json_get_flag(call->request, "guest", false))
        add_guest_usage(keeper, stats);
    return 0;
}
