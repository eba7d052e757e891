#include "node/pool/capacity.h"

#include <sys/statvfs.h>

#include "lib/vmm/host_memory.h"

/* What a VM takes before its guest has written anything. */
#define START_BYTES (64 * MIB)
#define MEMORY_RESERVE_SHARE 10
#define LEAST_MEMORY_RESERVE (256 * MIB)
#define DISK_RESERVE_SHARE 50
#define LEAST_DISK_RESERVE (64 * MIB)
#define MOST_DISK_RESERVE (2 * GIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int live_count;
static int starting_count; /* VMs that were admitted after the last measurement */
static int started_count;  /* those of them that now run, which the next one will cover */
static int64_t promised_mib;
static bool is_leaving;
static struct headroom headroom = {0, INT64_MAX};

struct headroom capacity_measure(const struct config *config)
{
    struct host_memory memory = host_memory_measure();
    int64_t reserve = memory.total_bytes / MEMORY_RESERVE_SHARE;

    if (reserve < LEAST_MEMORY_RESERVE)
        reserve = LEAST_MEMORY_RESERVE;
    if (config->memory_reserve_mib)
        reserve = config->memory_reserve_mib * MIB;

    scoped_lock(&lock);
    starting_count -= started_count;
    started_count = 0;
    return headroom = (struct headroom){reserve, memory.available_bytes - reserve};
}

static int64_t room_bytes(void)
{
    return headroom.room_bytes - starting_count * START_BYTES;
}

bool capacity_is_ample(void)
{
    scoped_lock(&lock);
    return room_bytes() >= headroom.reserve_bytes;
}

static void count_in(struct capacity_share *share, int64_t memory_mib, bool is_starting)
{
    live_count += (memory_mib > 0) - (share->memory_mib > 0);
    promised_mib += memory_mib - share->memory_mib;
    starting_count += is_starting && !share->is_starting;
    started_count += !is_starting && share->is_starting;
    share->memory_mib = memory_mib;
    share->is_starting = is_starting;
}

struct headroom capacity_measure_disk(const struct node *node)
{
    struct statvfs disk;

    if (fstatvfs(node->dir, &disk) < 0)
        return (struct headroom){0, INT64_MAX};

    int64_t share =
        (int64_t)min_size(disk.f_blocks * disk.f_frsize / DISK_RESERVE_SHARE, MOST_DISK_RESERVE);
    int64_t reserve = node->config->disk_reserve_mib ? node->config->disk_reserve_mib * MIB
                      : share < LEAST_DISK_RESERVE   ? LEAST_DISK_RESERVE
                                                     : share;
    return (struct headroom){reserve, (int64_t)(disk.f_bavail * disk.f_frsize) - reserve};
}

static int check_disk(const struct node *node, struct error *err)
{
    struct headroom disk = capacity_measure_disk(node);

    if (disk.room_bytes < 0)
        return error_refuse(err, EAGAIN, REASON_NO_CAPACITY,
                            "the host's disk has under %lld MiB free; delete sandboxes, make room, "
                            "or lower disk-reserve",
                            (long long)(disk.reserve_bytes / MIB));
    return 0;
}

/* The caller holds the lock. */
static int check_host(struct error *err)
{
    if (is_leaving)
        return error_refuse(err, EAGAIN, REASON_NO_CAPACITY,
                            "the node is shutting down; try again");
    if (room_bytes() < START_BYTES)
        return error_refuse(
            err, EAGAIN, REASON_NO_CAPACITY,
            "the host has no memory to spare beyond its memory-reserve of %lld MiB; "
            "try again, or suspend or delete a sandbox",
            (long long)(headroom.reserve_bytes / MIB));
    return 0;
}

int capacity_check_host(struct error *err)
{
    scoped_lock(&lock);
    return check_host(err);
}

int capacity_admit(const struct node *node, struct capacity_share *share,
                   const struct machine *machine, struct error *err)
{
    const struct config *config = node->config;
    int64_t wanted_mib = machine->size.memory_mib;
    int64_t limit_mib = config_memory_limit_mib(config);

    if (check_disk(node, err) < 0)
        return error_pass(err);

    scoped_lock(&lock);
    if (!share->memory_mib && live_count >= config->max_sandboxes)
        return error_refuse(err, EAGAIN, REASON_NO_CAPACITY,
                            "%d sandboxes are live, which is the limit; suspend or delete one, or "
                            "raise max-sandboxes",
                            live_count);
    if (promised_mib - share->memory_mib + wanted_mib > limit_mib)
        return error_refuse(err, EAGAIN, REASON_NO_CAPACITY,
                            "live sandboxes have %lld of the %lld MiB of memory allowed, and this "
                            "one needs %lld; suspend or delete one, or raise max-memory",
                            (long long)promised_mib, (long long)limit_mib, (long long)wanted_mib);
    if (!share->memory_mib && check_host(err) < 0)
        return error_pass(err);
    count_in(share, wanted_mib, true);
    return 0;
}

int capacity_close(void)
{
    scoped_lock(&lock);
    is_leaving = true;
    return live_count;
}

void capacity_count(struct capacity_share *share, const struct machine *machine)
{
    scoped_lock(&lock);
    count_in(share, machine->size.memory_mib, false);
}

void capacity_release(struct capacity_share *share)
{
    scoped_lock(&lock);
    count_in(share, 0, false);
}

struct node_capacity capacity_describe(const struct node *node, struct arena *arena)
{
    const struct config *config = node->config;
    struct error shortage;
    bool is_ample = capacity_is_ample(), is_short = check_disk(node, &shortage) < 0;

    scoped_lock(&lock);
    is_short = is_short || check_host(&shortage) < 0;
    return (struct node_capacity){
        .live_sandboxes = live_count,
        .max_sandboxes = config->max_sandboxes,
        .promised_mib = promised_mib,
        .max_memory_mib = config_memory_limit_mib(config),
        .room_mib = headroom.room_bytes / MIB,
        .ample = is_ample && !is_short,
        .leaving = is_leaving,
        .shortage = is_short ? arena_text(arena, shortage.text) : NULL,
    };
}
