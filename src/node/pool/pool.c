#include "node/pool/pool.h"

#include <sys/queue.h>

#include "lib/base/log.h"
#include "node/pool/capacity.h"
#include "node/pool/machine.h"

/* How often the pool looks for a new template, a dead member, or the end of a failure. */
#define CHECK_INTERVAL_MS 5000
/* A first command follows most creates, and should not have to share the CPUs with a refill. */
#define REFILL_DELAY_MS 50

struct member {
    struct spare_vm vm;
    struct boot_snapshot boot_snapshot;
    TAILQ_ENTRY(member) link;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    TAILQ_HEAD(, member) members;
    int count;
    bool wanted;
    bool draining;
    bool filling;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .members = TAILQ_HEAD_INITIALIZER(pool.members)};

static bool serves(const struct member *member, const struct boot_snapshot *boot_snapshot)
{
    return boot_snapshot && text_equal(member->boot_snapshot.path, boot_snapshot->path) &&
           !keeper_has_exited(member->vm.keeper);
}

/* Takes the oldest member that is alive and of this boot snapshot, or without serving the oldest
 * other one. */
static bool take_member(const struct boot_snapshot *boot_snapshot, bool serving,
                        struct spare_vm *ret)
{
    struct member *member;

    scoped_lock(&pool.lock);
    TAILQ_FOREACH (member, &pool.members, link) {
        if (serves(member, boot_snapshot) == serving) {
            TAILQ_REMOVE(&pool.members, member, link);
            pool.count--;
            *ret = member->vm;
            free(member);
            return true;
        }
    }
    return false;
}

bool pool_take(const struct boot_snapshot *boot_snapshot, struct spare_vm *ret)
{
    return take_member(boot_snapshot, true, ret);
}

static void discard_all_but(const struct boot_snapshot *boot_snapshot)
{
    for (struct spare_vm vm; take_member(boot_snapshot, false, &vm);)
        spare_vm_discard(&vm);
}

static int add_member(const struct node *node, const struct boot_snapshot *boot_snapshot,
                      const struct machine *machine, struct error *err)
{
    struct vm_start start = {*machine};
    auto_free struct member *member = alloc_zeroed(sizeof(*member));

    member->boot_snapshot = *boot_snapshot;
    if (spare_vm_make(node, &member->vm, err) < 0)
        return error_pass(err);
    if (boot_snapshot_restore(DEFAULT_PROJECT, &member->vm, &start, NULL, err) < 0) {
        spare_vm_discard(&member->vm);
        return error_pass(err);
    }

    scoped_lock(&pool.lock);
    struct member *added = take_pointer(member);
    TAILQ_INSERT_TAIL(&pool.members, added, link);
    pool.count++;
    return 0;
}

static bool has_room(const struct node *node)
{
    scoped_lock(&pool.lock);
    return !pool.draining && pool.count < node->config->pool && capacity_is_ample();
}

static int fill(const struct node *node, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct machine machine = {0};

    if (machine_default(node, &arena, &machine, err) < 0)
        return error_pass(err);
    struct boot_snapshot boot_snapshot = boot_snapshot_for(DEFAULT_PROJECT, &machine);
    discard_all_but(&boot_snapshot);
    while (has_room(node)) {
        if (add_member(node, &boot_snapshot, &machine, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* False once the pool is drained. */
static bool await_work(void)
{
    int64_t deadline = deadline_after(CHECK_INTERVAL_MS);

    scoped_lock(&pool.lock);
    pool.filling = false;
    pthread_cond_broadcast(&pool.changed);
    while (!pool.wanted && !pool.draining && condition_wait(&pool.changed, &pool.lock, deadline))
        continue;
    deadline = deadline_after(REFILL_DELAY_MS);
    while (!pool.draining && condition_wait(&pool.changed, &pool.lock, deadline))
        continue;
    pool.wanted = false;
    pool.filling = !pool.draining;
    return pool.filling;
}

static void *keep_full(void *node)
{
    bool failing = false;
    struct error err;

    while (await_work()) {
        bool failed = fill(node, &err) < 0;
        if (failed && !failing)
            log_warning("the warm pool cannot be filled: %s", err.text);
        failing = failed;
    }
    return NULL;
}

int pool_start(const struct node *node, struct error *err)
{
    condition_init(&pool.changed);
    pool.wanted = true;
    int result = node->config->pool > 0 ? thread_start(keep_full, (void *)node, NULL) : 0;
    return result < 0 ? error_set(err, result, "start the warm pool") : 0;
}

void pool_refill(void)
{
    scoped_lock(&pool.lock);
    pool.wanted = true;
    pthread_cond_broadcast(&pool.changed);
}

bool pool_shed(void)
{
    struct spare_vm vm;

    if (!take_member(NULL, false, &vm))
        return false;
    spare_vm_discard(&vm);
    return true;
}

void pool_drain(void)
{
    pthread_mutex_lock(&pool.lock);
    pool.draining = true;
    pthread_cond_broadcast(&pool.changed);
    while (pool.filling)
        condition_wait(&pool.changed, &pool.lock, FOREVER);
    pthread_mutex_unlock(&pool.lock);
    discard_all_but(NULL);
}

int pool_ready_count(void)
{
    scoped_lock(&pool.lock);
    return pool.count;
}
