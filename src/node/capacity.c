#include "node/capacity.h"

#include <sys/statvfs.h>

#define DEFAULT_OVERCOMMIT 4
#define DISK_RESERVE_MIB 64

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int live_count;
static int64_t promised_mib;

static void count_in(struct sandbox *sandbox, int64_t memory_mib)
{
    live_count += (memory_mib > 0) - (sandbox->admitted_mib > 0);
    promised_mib += memory_mib - sandbox->admitted_mib;
    sandbox->admitted_mib = memory_mib;
}

static int64_t memory_limit_mib(const struct config *config)
{
    if (config->max_memory_mib)
        return config->max_memory_mib;
    return DEFAULT_OVERCOMMIT * sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / MIB;
}

int capacity_admit(struct sandbox *sandbox, const json_t *machine, struct error *err)
{
    const struct config *config = sandbox->node->config;
    int64_t wanted_mib = json_get_integer(machine, "memory_mib", 0);
    int64_t limit_mib = memory_limit_mib(config);
    struct statvfs disk;

    if (fstatvfs(sandbox->node->dir, &disk) == 0 &&
        disk.f_bavail * disk.f_frsize < DISK_RESERVE_MIB * MIB)
        return error_refuse(err, EAGAIN, "no_capacity",
                            "the host's disk has under %d MiB free; delete sandboxes or make room",
                            DISK_RESERVE_MIB);

    scoped_lock(&lock);
    if (!sandbox->admitted_mib && live_count >= config->max_sandboxes)
        return error_refuse(err, EAGAIN, "no_capacity",
                            "%d sandboxes are live, which is the limit; suspend or delete one, or "
                            "raise max-sandboxes",
                            live_count);
    if (promised_mib - sandbox->admitted_mib + wanted_mib > limit_mib)
        return error_refuse(err, EAGAIN, "no_capacity",
                            "live sandboxes have %lld of the %lld MiB of memory allowed, and this "
                            "one needs %lld; suspend or delete one, or raise max-memory",
                            (long long)promised_mib, (long long)limit_mib, (long long)wanted_mib);
    count_in(sandbox, wanted_mib);
    return 0;
}

void capacity_count(struct sandbox *sandbox, const json_t *machine)
{
    scoped_lock(&lock);
    count_in(sandbox, json_get_integer(machine, "memory_mib", 0));
}

void capacity_release(struct sandbox *sandbox)
{
    capacity_count(sandbox, NULL);
}

int capacity_live_count(void)
{
    scoped_lock(&lock);
    return live_count;
}
