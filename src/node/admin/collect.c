#include "node/admin/collect.h"

#include <sys/file.h>

#include "lib/image/catalog.h"
#include "node/admin/garbage.h"
#include "node/admin/staging.h"
#include "node/folders.h"
#include "node/handlers.h"
#include "node/pool/machine.h"
#include "node/pool/pins.h"
#include "node/remote/remote_catalog.h"
#include "node/remote/remote_snapshots.h"
#include "node/sandbox/sealer.h"

#define UNUSED_MS 3600000

static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;

static int remove_garbage(const struct node *node, int64_t *freed, struct error *err)
{
    auto_arena struct arena arena = {0};
    auto_hash_map struct hash_map needed = {0};
    struct machine current = {0};
    struct text_list garbage = {0};

    if (machine_compose(node, DEFAULT_PROJECT, NULL, (struct sandbox_size){0}, &arena, &current,
                        err) < 0)
        return error_pass(err);
    garbage_spare_machine(&current, &needed);
    remote_add_cached(node, &needed);
    if (garbage_find(node->dir, &needed, &arena, &garbage, err) < 0)
        return error_pass(err);
    FOR_EACH (path, garbage) {
        if (!pins_begin_removal(strchr(*path, '/') + 1))
            continue;
        *freed += disk_usage_of(node->dir, *path).exclusive_bytes;
        int result = tree_remove(node->dir, *path, err);
        pins_end_removal();
        if (result < 0)
            return result;
    }
    return 0;
}

static int collect_unneeded(const struct node *node, int64_t *freed, struct error *err)
{
    auto_fd int setup = openat(node->home, "setup.lock", O_RDONLY | O_CREAT | O_CLOEXEC, 0600);

    if (setup < 0 || flock(setup, LOCK_SH | LOCK_NB) < 0)
        return error_refuse(err, EBUSY, REASON_SETUP_RUNNING,
                            "berth setup is running; try again later");
    catalog_expire(node->dir);
    pins_begin_collection();
    int result = remove_garbage(node, freed, err);
    pins_end_collection();
    return result;
}

void collect_now(const struct node *node)
{
    int64_t freed = 0;
    struct error ignored;

    pins_end();
    scoped_lock(&one_at_a_time);
    (void)collect_unneeded(node, &freed, &ignored);
}

static int collect(void *node, struct call *call, struct error *err)
{
    struct node_collect_request request = {0};
    int64_t freed = 0;

    if (call_decode(call, node_collect_request_target(&request), err) < 0)
        return error_pass(err);

    scoped_lock(&one_at_a_time);
    staging_clear(node);
    sealer_add_all(node);
    if (remote_evict(node, integer_or(request.unused_ms, UNUSED_MS), &freed, err) < 0 ||
        collect_unneeded(node, &freed, err) < 0)
        return error_pass(err);
    call_set_result(call, node_collect_reply_message(&(struct node_collect_reply){freed}));
    return 0;
}

const struct call_handler collect_calls[] = {
    {CALL_NODE_COLLECT, collect},
    {0},
};
