/* With R for the reserve, as the room beyond it shrinks:
 *
 *   under 3/4 R   the pool ends
 *   under 1/2 R   idle sandboxes are suspended, largest first
 *   under 0       so are busy ones
 *   under -1/2 R  so is every one that is still growing, since a suspend freezes at once but frees
 *                 only when it has written all */
#include "node/pool/pressure.h"

#include "lib/base/log.h"
#include "lib/vmm/vmm.h"
#include "node/calls.h"
#include "node/pool/capacity.h"
#include "node/pool/pool.h"

#define CALM_TICK_MS 200
#define TENSE_TICK_MS 50
#define IDLE_AFTER_MS 5000
#define SAMPLE_MS 1000
#define BUSY_CPU_PERCENT 5
/* After a suspend that failed, as on a full disk. */
#define SPARED_MS 30000

struct vm_load {
    struct uuid id;
    int64_t bytes;
    bool is_growing;
    int64_t cpu_usec, sampled_at_ms, busy_at_ms;
};

struct vm_loads {
    struct vm_load *items; /* by id, between rounds */
    size_t count;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *leaving; /* {ID: BYTES} of suspends under way */
static json_t *spared;  /* {ID: DEADLINE} */

struct eviction {
    const struct node *node;
    struct uuid id;
};

static void *evict(void *argument)
{
    auto_free struct eviction *eviction = argument;
    struct error err;
    bool failed = sandbox_evict(eviction->node, &eviction->id, EVICTED_BY_PRESSURE, &err) < 0;

    if (failed)
        log_warning("suspend sandbox %s for memory: %s", eviction->id.text, err.text);
    (void)capacity_measure(eviction->node->config);

    scoped_lock(&lock);
    json_object_del(leaving, eviction->id.text);
    if (failed)
        json_object_set_new(spared, eviction->id.text, json_integer(deadline_after(SPARED_MS)));
    return NULL;
}

static bool start_eviction(const struct node *node, const struct vm_load *vm_load)
{
    scoped_lock(&lock);
    if (json_object_get(leaving, vm_load->id.text) ||
        (!vm_load->is_growing && deadline_left(json_get_integer(spared, vm_load->id.text, 0))))
        return false;

    struct eviction *eviction = alloc_zeroed(sizeof(*eviction));
    *eviction = (struct eviction){node, vm_load->id};
    if (thread_start(evict, eviction, NULL) < 0) {
        free(eviction);
        return false;
    }
    log_info("memory is short, so sandbox %s is suspended, with its %lld MiB", vm_load->id.text,
             (long long)(vm_load->bytes / MIB));
    json_object_del(spared, vm_load->id.text);
    json_object_set_new(leaving, vm_load->id.text, json_integer(vm_load->bytes));
    return true;
}

static int64_t bytes_leaving(void)
{
    int64_t total = 0;
    const char *id;
    json_t *bytes;

    scoped_lock(&lock);
    json_object_foreach (leaving, id, bytes)
        total += json_integer_value(bytes);
    return total;
}

static int by_id(const void *a, const void *b)
{
    return strcmp(((const struct vm_load *)a)->id.text, ((const struct vm_load *)b)->id.text);
}

static bool is_idle(const struct vm_load *vm_load)
{
    return vm_load->sampled_at_ms - vm_load->busy_at_ms >= IDLE_AFTER_MS;
}

static int by_turn(const void *first, const void *second)
{
    const struct vm_load *a = first, *b = second;

    if (is_idle(a) != is_idle(b))
        return is_idle(a) ? -1 : 1;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* False if its VM is gone. One that is seen for the first time counts as busy and growing. */
static bool look_at(const struct node *node, const struct vm_loads *before, struct vm_load *vm_load)
{
    const struct vm_load *known =
        before->count ? bsearch(vm_load, before->items, before->count, sizeof(*vm_load), by_id)
                      : NULL;
    int64_t now = clock_steady_ms();
    struct vmm_usage usage;
    struct error ignored;
    auto_fd int dir = folder_open(node->sandboxes_dir, vm_load->id.text, &ignored);

    if (dir < 0 || vmm_usage_in(dir, &usage, &ignored) < 0)
        return false;
    *vm_load = known ? *known : (struct vm_load){vm_load->id, 0, true, usage.cpu_usec, now, now};
    vm_load->is_growing = usage.memory_bytes > vm_load->bytes;
    vm_load->bytes = usage.memory_bytes;
    if (now - vm_load->sampled_at_ms >= SAMPLE_MS) {
        if ((usage.cpu_usec - vm_load->cpu_usec) / 10 >
            (now - vm_load->sampled_at_ms) * BUSY_CPU_PERCENT)
            vm_load->busy_at_ms = now;
        vm_load->cpu_usec = usage.cpu_usec;
        vm_load->sampled_at_ms = now;
    }
    return true;
}

static void survey(const struct node *node, struct vm_loads *vm_loads)
{
    auto_json json_t *ids = sandbox_live_ids();
    struct vm_loads fresh = {alloc_resize(NULL, json_array_size(ids) + 1, sizeof(*fresh.items))};

    for (size_t i = 0; i < json_array_size(ids); i++) {
        struct vm_load *vm_load = &fresh.items[fresh.count];

        fresh.count += uuid_parse(json_string_value(json_array_get(ids, i)), &vm_load->id) &&
                       look_at(node, vm_loads, vm_load);
    }
    free(vm_loads->items);
    *vm_loads = fresh;
}

static void relieve(const struct node *node, struct vm_loads *vm_loads, struct headroom headroom)
{
    int64_t half = headroom.reserve_bytes / 2;
    int64_t coming = headroom.room_bytes + bytes_leaving();

    if (headroom.room_bytes < half + half / 2 && pool_shed(node) && headroom.room_bytes >= 0)
        return;
    survey(node, vm_loads);
    qsort(vm_loads->items, vm_loads->count, sizeof(*vm_loads->items), by_turn);
    for (size_t i = 0; i < vm_loads->count; i++) {
        const struct vm_load *vm_load = &vm_loads->items[i];
        bool is_due = coming < (is_idle(vm_load) ? half : 0) ||
                      (headroom.room_bytes < -half && vm_load->is_growing);

        if (is_due && start_eviction(node, vm_load))
            coming += vm_load->bytes;
    }
    qsort(vm_loads->items, vm_loads->count, sizeof(*vm_loads->items), by_id);
}

static void *watch_memory(void *argument)
{
    const struct node *node = argument;
    struct vm_loads vm_loads = {0};

    for (;;) {
        struct headroom headroom = capacity_measure(node->config);
        bool is_tense = headroom.room_bytes < headroom.reserve_bytes;

        if (is_tense)
            relieve(node, &vm_loads, headroom);
        else
            vm_loads.count = 0;
        clock_sleep_ms(is_tense ? TENSE_TICK_MS : CALM_TICK_MS);
    }
    return NULL;
}

int pressure_start(const struct node *node, struct error *err)
{
    leaving = json_object();
    spared = json_object();
    (void)capacity_measure(node->config);

    int result = thread_start(watch_memory, (void *)node, NULL);
    return result < 0 ? error_set(err, result, "watch the host's memory") : 0;
}
