#include "node/pool/pool.h"

#include <sys/queue.h>

#include "lib/base/log.h"
#include "node/pool/capacity.h"
#include "node/pool/machine.h"

/* How often the pool looks for a new template, a dead member, or the end of a failure. */
#define REVIEW_INTERVAL_MS 5000
/* A first command follows most creates, and should not have to share the CPUs with a refill. */
#define REFILL_DELAY_MS 50

struct member {
    struct slot slot;
    struct base base;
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

static bool serves(const struct member *member, const struct base *base)
{
    return base && text_equal(member->base.path, base->path) &&
           !keeper_has_exited(member->slot.keeper);
}

/* Takes the oldest member that serves this base, or else the oldest that does not. */
static bool take_member(const struct base *base, bool serving, struct slot *ret)
{
    struct member *member;

    scoped_lock(&pool.lock);
    TAILQ_FOREACH (member, &pool.members, link) {
        if (serves(member, base) == serving) {
            TAILQ_REMOVE(&pool.members, member, link);
            pool.count--;
            *ret = member->slot;
            free(member);
            return true;
        }
    }
    return false;
}

bool pool_take(const struct base *base, struct slot *ret)
{
    return take_member(base, true, ret);
}

static void discard_all_but(const struct node *node, const struct base *base)
{
    for (struct slot slot; take_member(base, false, &slot);)
        slot_discard(node, &slot);
}

static int add_member(const struct node *node, const struct base *base, json_t *machine,
                      struct error *err)
{
    auto_json json_t *arguments = json_pack("{s:O}", "machine", machine);
    auto_free struct member *member = alloc_zeroed(sizeof(*member));

    member->base = *base;
    if (slot_make(node, &member->slot, err) < 0)
        return error_pass(err);
    if (base_restore(node, DEFAULT_PROJECT, &member->slot, arguments, NULL, err) < 0) {
        slot_discard(node, &member->slot);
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
    auto_json json_t *machine = NULL;

    if (machine_default(node, &machine, err) < 0)
        return error_pass(err);
    struct base base = base_for(DEFAULT_PROJECT, machine);
    discard_all_but(node, &base);
    while (has_room(node)) {
        if (add_member(node, &base, machine, err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* False once the pool is drained. */
static bool await_work(void)
{
    int64_t deadline = deadline_after(REVIEW_INTERVAL_MS);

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

bool pool_shed(const struct node *node)
{
    struct slot slot;

    if (!take_member(NULL, false, &slot))
        return false;
    slot_discard(node, &slot);
    return true;
}

void pool_drain(const struct node *node)
{
    pthread_mutex_lock(&pool.lock);
    pool.draining = true;
    pthread_cond_broadcast(&pool.changed);
    while (pool.filling)
        condition_wait(&pool.changed, &pool.lock, FOREVER);
    pthread_mutex_unlock(&pool.lock);
    discard_all_but(node, NULL);
}

int pool_ready_count(void)
{
    scoped_lock(&pool.lock);
    return pool.count;
}
