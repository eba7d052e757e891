#include "node/sandbox/settle.h"

#include <poll.h>
#include <stdio.h>

#include "lib/base/log.h"
#include "lib/output/offline.h"
#include "lib/snapshot/snapshot.h"
#include "lib/vmm/vmm.h"
#include "node/pool/spare_vm.h"
#include "node/sandbox/egress.h"
#include "node/sandbox/sealer.h"
#include "protocol/condition.h"
#include "protocol/eviction.h"
#include "protocol/keeper/ended.h"

/* A VM whose keepers keep dying is given up after so many adoptions within the period. */
#define ADOPTION_LIMIT 20
#define ADOPTION_PERIOD_MS 10000
#define SETTLING_THREADS 16
#define ROOM_GLANCE_MS 500

struct keeper_watch {
    const struct node *node;
    struct uuid id;
    int keeper;
};

static void publish_live(struct sandbox *sandbox, enum sandbox_state state)
{
    const char *message = state == SANDBOX_RUNNING ? condition_message(sandbox->condition) : NULL;

    sandbox_publish(sandbox, state, message ? sandbox->condition : "", message ? message : "");
}

static void take_condition(const struct keeper_watch *watch, const char *condition)
{
    auto_sandbox struct sandbox *sandbox = sandbox_acquire(watch->node, &watch->id);
    struct error ignored;

    if (keeper_has_exited(watch->keeper) || sandbox_load_record(sandbox, &ignored) < 0)
        return;
    text_set(sandbox->condition, sizeof(sandbox->condition), condition);
    if (sandbox->state == SANDBOX_RUNNING)
        publish_live(sandbox, SANDBOX_RUNNING);
}

static void follow_conditions(const struct keeper_watch *watch)
{
    struct error ignored;
    auto_fd int dir = folder_open(watch->node->sandboxes_dir, watch->id.text, &ignored);
    struct vm_watch request = {some_integer(capacity_measure_disk(watch->node).reserve_bytes)};
    auto_fd int connection =
        dir < 0 ? dir : keeper_ask(dir, rpc_vm_watch(&request, NULL, NULL), &ignored);

    close_fd(&dir);
    while (connection >= 0) {
        auto_arena struct arena arena = {0};
        struct vm_condition news = {0};

        if (channel_await_reply(connection, &arena, vm_condition_target(&news), FOREVER, &ignored) <
            0)
            return;
        take_condition(watch, news.condition);
    }
}

static void *follow_keeper(void *argument)
{
    auto_free struct keeper_watch *watch = argument;

    follow_conditions(watch);
    (void)io_wait(watch->keeper, POLLIN, FOREVER);
    close_fd(&watch->keeper);
    auto_sandbox struct sandbox *sandbox = sandbox_acquire(watch->node, &watch->id);
    if (sandbox->keeper >= 0 && keeper_has_exited(sandbox->keeper))
        sandbox_settle(sandbox);
    return NULL;
}

void sandbox_go_live(struct sandbox *sandbox, int keeper, enum sandbox_state state)
{
    if (keeper != sandbox->keeper) {
        struct keeper_watch *watch = alloc_zeroed(sizeof(*watch));

        *watch =
            (struct keeper_watch){sandbox->node, sandbox->id, fcntl(keeper, F_DUPFD_CLOEXEC, 0)};
        sandbox->keeper = keeper;
        *sandbox->condition = '\0';
        if (watch->keeper < 0 || thread_start(follow_keeper, watch, NULL) < 0) {
            log_warning("sandbox %s: out of threads or descriptors; its VM's end will show only at "
                        "the next call",
                        sandbox->id.text);
            close_fd(&watch->keeper);
            free(watch);
        }
    }
    capacity_count(&sandbox->share, &sandbox->record->machine);
    publish_live(sandbox, state);
}

struct vm_start sandbox_start_request(const struct node *node,
                                      const struct sandbox_document *record,
                                      enum guest_history history, struct arena *arena)
{
    return (struct vm_start){record->machine, &record->identity, history,
                             egress_policy(node, record, arena)};
}

int sandbox_enforce_policy(struct sandbox *sandbox, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct vm_policy policy = egress_policy(sandbox->node, sandbox->record, &arena);

    return keeper_call(sandbox->dir, rpc_vm_set_policy(&policy, NULL, NULL), err);
}

/* True if the sandbox has a keeper, from this node or an earlier one, and a VM that is not stale.
 */
static bool settle_with_keeper(struct sandbox *sandbox)
{
    struct vm_status status = {0};
    struct error err;
    int keeper = sandbox->keeper >= 0 ? sandbox->keeper : keeper_find(sandbox->dir);

    if (keeper < 0)
        return false;
    /* The answer waits for any lifecycle call that the keeper is still in. */
    bool answered = keeper_call(sandbox->dir, rpc_vm_status(NULL, NULL, &status), &err) >= 0;
    if (answered && !file_exists(sandbox->dir, SANDBOX_SAVED)) {
        sandbox_go_live(sandbox, keeper, status.paused ? SANDBOX_PAUSED : SANDBOX_RUNNING);
        return true;
    }
    sandbox->keeper = -1;
    if (answered)
        keeper_dismiss(sandbox->dir, &keeper);
    keeper_reap(&keeper);
    return false;
}

static bool may_adopt(struct sandbox *sandbox)
{
    if (clock_steady_ms() - sandbox->recent_adoptions_since > ADOPTION_PERIOD_MS) {
        sandbox->recent_adoptions_since = clock_steady_ms();
        sandbox->recent_adoptions = 0;
    }
    return ++sandbox->recent_adoptions <= ADOPTION_LIMIT;
}

static bool has_room_to_run(const struct node *node)
{
    struct headroom disk = capacity_measure_disk(node);

    return disk.room_bytes >= DISK_ROOM_TO_GO_ON(disk.reserve_bytes) - disk.reserve_bytes;
}

static void *settle_once_there_is_room(void *argument)
{
    auto_free struct keeper_watch *watch = argument;

    while (!has_room_to_run(watch->node))
        clock_sleep_ms(ROOM_GLANCE_MS);
    auto_sandbox struct sandbox *sandbox = sandbox_acquire(watch->node, &watch->id);
    sandbox->awaits_adoption = false;
    if (sandbox_is_live(sandbox) && sandbox->keeper < 0)
        sandbox_settle(sandbox);
    return NULL;
}

/* On a full disk, adoption waits: a new keeper needs room for its own files, and must let the guest
 * run in order to connect to it. No keeper guards the guest meanwhile, so its VMM is stopped. */
static bool put_off_adoption(struct sandbox *sandbox)
{
    struct error gone;

    if (has_room_to_run(sandbox->node) || vmm_stop_until_adopted(sandbox->dir, &gone) < 0)
        return false;
    if (!sandbox->awaits_adoption) {
        struct keeper_watch *watch = alloc_zeroed(sizeof(*watch));

        *watch = (struct keeper_watch){sandbox->node, sandbox->id, -1};
        if (thread_start(settle_once_there_is_room, watch, NULL) < 0) {
            free(watch);
            return false;
        }
    }
    sandbox->awaits_adoption = true;
    text_set(sandbox->condition, sizeof(sandbox->condition), CONDITION_DISK_FULL);
    capacity_count(&sandbox->share, &sandbox->record->machine);
    publish_live(sandbox,
                 file_exists(sandbox->dir, PAUSED_MARK) ? SANDBOX_PAUSED : SANDBOX_RUNNING);
    return true;
}

/* True if the VM outlived its keeper, and has a new one. */
static bool settle_by_adoption(struct sandbox *sandbox)
{
    auto_arena struct arena arena = {0};
    struct vm_start request =
        sandbox_start_request(sandbox->node, sandbox->record, HISTORY_CONTINUED, &arena);
    struct error err;

    request.adopt = true;
    while (may_adopt(sandbox)) {
        int keeper = keeper_start(sandbox->node, sandbox->dir, &request, &err);
        if (keeper >= 0) {
            log_info("sandbox %s has a new keeper", sandbox->id.text);
            sandbox_go_live(sandbox, keeper,
                            file_exists(sandbox->dir, PAUSED_MARK) ? SANDBOX_PAUSED
                                                                   : SANDBOX_RUNNING);
            return true;
        }
        if (!error_is(&err, REASON_DISCONNECTED)) {
            log_warning("sandbox %s lost its VM: %s", sandbox->id.text, err.text);
            break;
        }
    }
    return false;
}

/* A rollback commits its disk inside the saved state, so that both change in one rename. */
static int settle_suspended(struct sandbox *sandbox, struct error *err)
{
    if (renameat(sandbox->dir, SANDBOX_SAVED "/" ROLLBACK_DISK, sandbox->dir, SANDBOX_DISK) == 0)
        return file_sync(sandbox->dir, ".", err);
    return errno == ENOENT ? 0 : error_set(err, errno, "put the rolled-back disk in place");
}

static void publish_suspended(struct sandbox *sandbox)
{
    auto_buffer struct buffer reason = {0};
    auto_free char *path = text_format(SANDBOXES_FOLDER "/%s/" SANDBOX_SAVED, sandbox->id.text);
    struct error ignored;

    sealer_add(path);
    (void)file_read(sandbox->dir, SANDBOX_SAVED "/" EVICTED_MARK, KIB, &reason, &ignored);
    const char *message = eviction_message(buffer_text(&reason));
    sandbox_publish(sandbox, SANDBOX_SUSPENDED, message ? buffer_text(&reason) : "",
                    message ? message : "");
}

static void settle_without_vm(struct sandbox *sandbox)
{
    static const char *const leftovers[] = {SANDBOX_DRAFT, SANDBOX_SPENT, PAUSED_MARK,
                                            KEEPER_SOCKET, KEEPER_LOCK};
    auto_arena struct arena arena = {0};
    struct sandbox_end end = {ENDED_STOPPED, REASON_VM_LOST,
                              "the VM was lost, as when the host restarts; the disk is kept"};
    struct error err;

    vmm_sweep(sandbox->dir);
    capacity_release(&sandbox->share);
    for (size_t i = 0; i < COUNT_OF(leftovers); i++)
        (void)tree_remove(sandbox->dir, leftovers[i], &err);

    if (file_exists(sandbox->dir, SANDBOX_SAVED)) {
        if (settle_suspended(sandbox, &err) < 0)
            sandbox_publish(sandbox, SANDBOX_FAILED, REASON_HOST_FAULT, err.text);
        else
            publish_suspended(sandbox);
        return;
    }
    if (output_end_all(sandbox->dir, &err) < 0)
        log_warning("sandbox %s: %s", sandbox->id.text, err.text);
    (void)sandbox_end_read(sandbox->dir, &arena, &end, &err);
    sandbox_publish(sandbox, text_equal(end.state, ENDED_FAILED) ? SANDBOX_FAILED : SANDBOX_STOPPED,
                    end.reason, end.message);
}

void sandbox_settle(struct sandbox *sandbox)
{
    struct error err;

    if (sandbox_load_record(sandbox, &err) < 0) {
        sandbox_publish(sandbox, SANDBOX_FAILED, REASON_HOST_FAULT, err.text);
        return;
    }
    if (settle_with_keeper(sandbox))
        return;
    bool vm_may_live = file_exists(sandbox->dir, KEEPER_LOCK) &&
                       !file_exists(sandbox->dir, SANDBOX_SAVED) &&
                       !file_exists(sandbox->dir, SANDBOX_ENDED);
    if (!vm_may_live || (!put_off_adoption(sandbox) && !settle_by_adoption(sandbox)))
        settle_without_vm(sandbox);
}

static void settle_stored(const struct node *node, const struct uuid *id)
{
    auto_sandbox struct sandbox *sandbox = sandbox_acquire(node, id);
    struct error err;

    if (file_exists(sandbox->dir, SANDBOX_RECORD) || errno != ENOENT) {
        sandbox_settle(sandbox);
        (void)tree_remove(sandbox->dir, SANDBOX_DRAFT, &err);
        /* The operator's settings may have changed since its keeper started. */
        if (sandbox_is_live(sandbox) && sandbox_enforce_policy(sandbox, &err) < 0)
            log_warning("sandbox %s: %s", id->text, err.text);
    } else if (folder_discard(node->sandboxes_dir, id->text, &err) < 0) {
        log_warning("%s", err.text);
    }
}

struct settling {
    const struct node *node;
    pthread_mutex_t lock;
    DIR *listing;
};

static bool next_stored(struct settling *settling, struct uuid *ret)
{
    scoped_lock(&settling->lock);
    for (const char *name; (name = folder_next(settling->listing));) {
        if (uuid_parse(name, ret))
            return true;
    }
    return false;
}

static void *settle_some(void *argument)
{
    struct settling *settling = argument;

    for (struct uuid id; next_stored(settling, &id);)
        settle_stored(settling->node, &id);
    return NULL;
}

static void clear_spare_vms(const struct node *node)
{
    auto_dir DIR *listing = folder_list(node->pool_dir, ".");
    struct error err;

    for (const char *name; (name = folder_next(listing));) {
        if (folder_discard(node->pool_dir, name, &err) < 0)
            log_warning("%s", err.text);
    }
}

static void clear_half_removed_snapshots(const struct node *node)
{
    auto_dir DIR *listing = folder_list(node->dir, SNAPSHOTS_FOLDER);
    struct error err;

    for (const char *name; (name = folder_next(listing));) {
        auto_free char *manifest = text_format("%s/" SNAPSHOT_MANIFEST, name);
        if (!file_exists(dirfd(listing), manifest) && errno == ENOENT &&
            tree_remove(dirfd(listing), name, &err) < 0)
            log_warning("%s", err.text);
    }
}

void settle_all(const struct node *node)
{
    struct settling settling = {node, PTHREAD_MUTEX_INITIALIZER,
                                folder_list(node->sandboxes_dir, ".")};
    pthread_t threads[SETTLING_THREADS];
    int started = 0;

    while (started < SETTLING_THREADS &&
           thread_start(settle_some, &settling, &threads[started]) == 0)
        started++;
    clear_spare_vms(node);
    clear_half_removed_snapshots(node);
    (void)settle_some(&settling);
    while (started)
        pthread_join(threads[--started], NULL);
    folder_list_end(&settling.listing);
}
