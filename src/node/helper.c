#include "node/helper.h"

#include "node/base.h"
#include "node/machine.h"

#define HELPER_LIMIT 4
#define TURN_TIMEOUT_MS 60000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t one_left;
static int helper_count;

static void prepare_condition(void)
{
    condition_init(&one_left);
}

static int await_turn(struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int64_t deadline = deadline_after(TURN_TIMEOUT_MS);

    pthread_once(&once, prepare_condition);
    scoped_lock(&lock);
    while (helper_count == HELPER_LIMIT) {
        if (!condition_wait(&one_left, &lock, deadline))
            return error_refuse(err, EAGAIN, "too_many",
                                "%d diffs and reads of snapshots are in progress; try again",
                                HELPER_LIMIT);
    }
    helper_count++;
    return 0;
}

int helper_open(const struct node *node, struct helper *ret, struct error *err)
{
    if (await_turn(err) < 0)
        return error_pass(err);
    *ret = (struct helper){node, SLOT_EMPTY, json_array()};
    return slot_make(node, &ret->slot, err);
}

void helper_attach(struct helper *helper, int volume_slot, const char *file)
{
    helper->filled_slots |= 1 << volume_slot;
    json_array_append_new(helper->drives,
                          json_pack("{s:i, s:s}", "slot", volume_slot, "file", file));
}

int helper_start(struct helper *helper, struct error *err)
{
    auto_json json_t *machine = NULL;

    if (machine_default(helper->node, &machine, err) < 0)
        return error_pass(err);

    json_object_set(machine, "volumes", helper->drives);
    auto_json json_t *arguments = json_pack("{s:O, s:b}", "machine", machine, "helper", true);
    return base_restore(helper->node, DEFAULT_PROJECT, &helper->slot, arguments, NULL, err);
}

void helper_close(struct helper *helper)
{
    if (!helper->node)
        return;
    slot_discard(helper->node, &helper->slot);
    json_decref(helper->drives);
    helper->node = NULL;

    scoped_lock(&lock);
    helper_count--;
    pthread_cond_signal(&one_left);
}
