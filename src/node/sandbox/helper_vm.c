#include "node/sandbox/helper_vm.h"

#include "lib/base/share.h"
#include "node/pool/boot_snapshot.h"
#include "node/pool/machine.h"

#define HELPER_LIMIT 8
#define TURN_TIMEOUT_MS 60000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t one_left;
static LIST_HEAD(, helper_vm) helpers;

static void prepare_condition(void)
{
    condition_init(&one_left);
}

static bool has_room_for(const char *project)
{
    const struct helper_vm *other;
    int own = 0, total = 0;

    LIST_FOREACH(other, &helpers, link)
    {
        total++;
        own += text_equal(other->project, project);
    }
    return share_admits(own, total, HELPER_LIMIT);
}

static int await_turn(struct helper_vm *helper, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int64_t deadline = deadline_after(TURN_TIMEOUT_MS);

    pthread_once(&once, prepare_condition);
    scoped_lock(&lock);
    while (!has_room_for(helper->project)) {
        if (!condition_wait(&one_left, &lock, deadline))
            return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                                "the project has its share of the %d diffs and reads of snapshots "
                                "that run at once; try again",
                                HELPER_LIMIT);
    }
    LIST_INSERT_HEAD(&helpers, helper, link);
    return 0;
}

int helper_vm_open(const struct node *node, const char *project, struct helper_vm *ret,
                   struct error *err)
{
    *ret = (struct helper_vm){project, NO_SPARE_VM};
    if (await_turn(ret, err) < 0) {
        ret->project = NULL;
        return error_pass(err);
    }
    return spare_vm_make(node, &ret->vm, err);
}

void helper_vm_attach(struct helper_vm *helper, int volume_slot, const char *file)
{
    helper->filled_slots |= 1 << volume_slot;
    LIST_ADD(&helper->arena, &helper->drives,
             {.slot = volume_slot, .file = arena_text(&helper->arena, file)});
}

int helper_vm_start(struct helper_vm *helper, struct error *err)
{
    struct vm_start start = {.helper = true};

    if (machine_default(helper->vm.folder.node, &helper->arena, &start.machine, err) < 0)
        return error_pass(err);
    start.machine.volumes = helper->drives;
    return boot_snapshot_restore(DEFAULT_PROJECT, &helper->vm, &start, NULL, err);
}

void helper_vm_close(struct helper_vm *helper)
{
    if (!helper->project)
        return;
    spare_vm_discard(&helper->vm);
    arena_free(&helper->arena);

    scoped_lock(&lock);
    LIST_REMOVE(helper, link);
    helper->project = NULL;
    pthread_cond_broadcast(&one_left);
}
