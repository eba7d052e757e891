#include "node/pool/capacity.h"

#include <sys/statvfs.h>

#include "lib/vmm/host_memory.h"
#include "protocol/reasons.h"

/* What a VM takes before its guest has written anything. */
#define START_BYTES (64 * MIB)
#define MEMORY_RESERVE_SHARE 10
#define LEAST_MEMORY_RESERVE (256 * MIB)
#define DISK_RESERVE_SHARE 50
#define LEAST_DISK_RESERVE (64 * MIB)
#define MOST_DISK_RESERVE (2 * GIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int live_count;
static int starting_count; /* admitted, and not in the last measurement yet */
static int started_count;  /* the part of those that the next measurement will cover */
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

static void count_in(struct sandbox *sandbox, int64_t memory_mib, bool is_starting)
{
    live_count += (memory_mib > 0) - (sandbox->admitted_mib > 0);
    promised_mib += memory_mib - sandbox->admitted_mib;
    starting_count += is_starting && !sandbox->is_starting;
    started_count += !is_starting && sandbox->is_starting;
    sandbox->admitted_mib = memory_mib;
    sandbox->is_starting = is_starting;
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

/* Under the lock. */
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

int capacity_admit(struct sandbox *sandbox, const json_t *machine, struct error *err)
{
    const struct config *config = sandbox->node->config;
    int64_t wanted_mib = json_get_integer(machine, "memory_mib", 0);
    int64_t limit_mib = config_memory_limit_mib(config);

    if (check_disk(sandbox->node, err) < 0)
        return error_pass(err);

    scoped_lock(&lock);
    if (!sandbox->admitted_mib && live_count >= config->max_sandboxes)
        return error_refuse(err, EAGAIN, REASON_NO_CAPACITY,
                            "%d sandboxes are live, which is the limit; suspend or delete one, or "
                            "raise max-sandboxes",
                            live_count);
    if (promised_mib - sandbox->admitted_mib + wanted_mib > limit_mib)
        return error_refuse(err, EAGAIN, REASON_NO_CAPACITY,
                            "live sandboxes have %lld of the %lld MiB of memory allowed, and this "
                            "one needs %lld; suspend or delete one, or raise max-memory",
                            (long long)promised_mib, (long long)limit_mib, (long long)wanted_mib);
    if (!sandbox->admitted_mib && check_host(err) < 0)
        return error_pass(err);
    count_in(sandbox, wanted_mib, true);
    return 0;
}

int capacity_close(void)
{
    scoped_lock(&lock);
    is_leaving = true;
    return live_count;
}

void capacity_count(struct sandbox *sandbox, const json_t *machine)
{
    scoped_lock(&lock);
    count_in(sandbox, json_get_integer(machine, "memory_mib", 0), false);
}

void capacity_release(struct sandbox *sandbox)
{
    capacity_count(sandbox, NULL);
}

void capacity_describe(const struct node *node, json_t *info)
{
    const struct config *config = node->config;
    struct error shortage;
    bool is_ample = capacity_is_ample(), is_short = check_disk(node, &shortage) < 0;

    scoped_lock(&lock);
    is_short = is_short || check_host(&shortage) < 0;
    json_object_update_new(
        info, json_pack("{si sI sI sI sI sb sb ss*}", "live_sandboxes", live_count, "max_sandboxes",
                        (json_int_t)config->max_sandboxes, "promised_mib", (json_int_t)promised_mib,
                        "max_memory_mib", (json_int_t)config_memory_limit_mib(config), "room_mib",
                        (json_int_t)(headroom.room_bytes / MIB), "ample", is_ample && !is_short,
                        "leaving", is_leaving, "shortage", is_short ? shortage.text : NULL));
}
