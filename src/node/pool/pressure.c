/* What happens depends on how much memory is free beyond the reserve, R:
 *
 *   under 3/4 R   the warm pool is ended
 *   under 1/2 R   idle sandboxes are suspended, the largest first
 *   under 0       busy sandboxes are suspended too
 *   under -1/2 R  every sandbox that still grows is suspended, because a suspend freezes its guest
 *                 at once, but frees the memory only when it has written all of it */
#include "node/pool/pressure.h"

#include "lib/base/log.h"
#include "lib/vmm/vmm.h"
#include "node/pool/capacity.h"
#include "node/pool/pool.h"
#include "node/sandbox/lifecycle.h"
#include "protocol/eviction.h"

#define CALM_TICK_MS 200
#define TENSE_TICK_MS 50
#define IDLE_AFTER_MS 5000
#define SAMPLE_MS 1000
#define BUSY_CPU_PERCENT 5
/* How long a sandbox is left alone after its suspend has failed, as on a full disk. */
#define SPARED_MS 30000

struct vm_load {
    struct uuid id;
    int64_t bytes;
    bool is_growing;
    int64_t cpu_usec, sampled_at_ms, busy_at_ms;
};

struct vm_loads {
    struct vm_load *items; /* sorted by id, except during a round */
    size_t count;
};

/* A suspend that is under way, or that has failed. */
struct eviction {
    const struct node *node;
    struct uuid id;
    int64_t bytes;
    int64_t spared_until; /* 0 while it is under way */
    LIST_ENTRY(eviction) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, eviction) evictions;

static void forget(struct eviction *eviction)
{
    LIST_REMOVE(eviction, link);
    free(eviction);
}

static void *evict(void *argument)
{
    struct eviction *eviction = argument;
    struct error err;
    bool failed = sandbox_evict(eviction->node, &eviction->id, EVICTED_BY_PRESSURE, &err) < 0;

    if (failed)
        log_warning("suspend sandbox %s for memory: %s", eviction->id.text, err.text);
    (void)capacity_measure(eviction->node->config);

    scoped_lock(&lock);
    if (failed)
        eviction->spared_until = deadline_after(SPARED_MS);
    else
        forget(eviction);
    return NULL;
}

static bool start_eviction(const struct node *node, const struct vm_load *load)
{
    scoped_lock(&lock);
    struct eviction *eviction = LIST_FIRST(&evictions);

    while (eviction && !text_equal(eviction->id.text, load->id.text))
        eviction = LIST_NEXT(eviction, link);
    if (eviction &&
        (!eviction->spared_until || (!load->is_growing && deadline_left(eviction->spared_until))))
        return false;
    if (!eviction) {
        eviction = alloc_zeroed(sizeof(*eviction));
        *eviction = (struct eviction){node, load->id};
        LIST_INSERT_HEAD(&evictions, eviction, link);
    }
    eviction->bytes = load->bytes;
    eviction->spared_until = 0;
    if (thread_start(evict, eviction, NULL) < 0) {
        forget(eviction);
        return false;
    }
    log_info("memory is short, so sandbox %s is suspended, with its %lld MiB", load->id.text,
             (long long)(load->bytes / MIB));
    return true;
}

/* What the suspends that are under way will free. */
static int64_t bytes_leaving(void)
{
    int64_t total = 0;

    scoped_lock(&lock);
    for (struct eviction *one = LIST_FIRST(&evictions); one; one = LIST_NEXT(one, link))
        total += one->spared_until ? 0 : one->bytes;
    return total;
}

static int by_id(const void *a, const void *b)
{
    return strcmp(((const struct vm_load *)a)->id.text, ((const struct vm_load *)b)->id.text);
}

static bool is_idle(const struct vm_load *load)
{
    return load->sampled_at_ms - load->busy_at_ms >= IDLE_AFTER_MS;
}

static int by_turn(const void *first, const void *second)
{
    const struct vm_load *a = first, *b = second;

    if (is_idle(a) != is_idle(b))
        return is_idle(a) ? -1 : 1;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* False if its VM is gone. One that is seen for the first time counts as busy and growing. */
static bool look_at(const struct node *node, const struct vm_loads *before, struct vm_load *load)
{
    const struct vm_load *known =
        before->count ? bsearch(load, before->items, before->count, sizeof(*load), by_id) : NULL;
    int64_t now = clock_steady_ms();
    struct vmm_usage usage;
    struct error ignored;
    auto_fd int dir = folder_open(node->sandboxes_dir, load->id.text, &ignored);

    if (dir < 0 || vmm_usage_in(dir, &usage, &ignored) < 0)
        return false;
    *load = known ? *known : (struct vm_load){load->id, 0, true, usage.cpu_usec, now, now};
    load->is_growing = usage.memory_bytes > load->bytes;
    load->bytes = usage.memory_bytes;
    if (now - load->sampled_at_ms >= SAMPLE_MS) {
        if ((usage.cpu_usec - load->cpu_usec) / 10 > (now - load->sampled_at_ms) * BUSY_CPU_PERCENT)
            load->busy_at_ms = now;
        load->cpu_usec = usage.cpu_usec;
        load->sampled_at_ms = now;
    }
    return true;
}

static void survey(const struct node *node, struct vm_loads *loads)
{
    auto_arena struct arena arena = {0};
    struct uuid_list ids = sandbox_live_ids(&arena);
    struct vm_loads fresh = {alloc_resize(NULL, ids.count + 1, sizeof(*fresh.items))};

    FOR_EACH (id, ids) {
        fresh.items[fresh.count].id = *id;
        fresh.count += look_at(node, loads, &fresh.items[fresh.count]);
    }
    free(loads->items);
    *loads = fresh;
}

static void relieve(const struct node *node, struct vm_loads *loads, struct headroom headroom)
{
    int64_t half = headroom.reserve_bytes / 2;
    int64_t coming = headroom.room_bytes + bytes_leaving();

    if (headroom.room_bytes < half + half / 2 && pool_shed() && headroom.room_bytes >= 0)
        return;
    survey(node, loads);
    qsort(loads->items, loads->count, sizeof(*loads->items), by_turn);
    for (size_t i = 0; i < loads->count; i++) {
        const struct vm_load *load = &loads->items[i];
        bool is_due = coming < (is_idle(load) ? half : 0) ||
                      (headroom.room_bytes < -half && load->is_growing);

        if (is_due && start_eviction(node, load))
            coming += load->bytes;
    }
    qsort(loads->items, loads->count, sizeof(*loads->items), by_id);
}

static void *watch_memory(void *argument)
{
    const struct node *node = argument;
    struct vm_loads loads = {0};

    for (;;) {
        struct headroom headroom = capacity_measure(node->config);
        bool is_tense = headroom.room_bytes < headroom.reserve_bytes;

        if (is_tense)
            relieve(node, &loads, headroom);
        else
            loads.count = 0;
        clock_sleep_ms(is_tense ? TENSE_TICK_MS : CALM_TICK_MS);
    }
    return NULL;
}

int pressure_start(const struct node *node, struct error *err)
{
    (void)capacity_measure(node->config);

    int result = thread_start(watch_memory, (void *)node, NULL);
    return result < 0 ? error_set(err, result, "watch the host's memory") : 0;
}
