#include "keeper/monitor/keeper.h"

#include "lib/policy/secrets.h"

void keeper_set_state(struct keeper *keeper, enum keeper_state state)
{
    scoped_lock(&keeper->state_lock);
    keeper->state = state;
    pthread_cond_broadcast(&keeper->state_changed);
}

void keeper_set_condition(struct keeper *keeper, const char *condition)
{
    scoped_lock(&keeper->state_lock);

    if (!text_equal(keeper->condition, condition))
        pthread_cond_broadcast(&keeper->state_changed);
    keeper->condition = condition;
}

/* NULL once a later watch has begun, since the node of this one is then gone. */
static const char *await_other_condition(struct keeper *keeper, const char *known, int watch)
{
    scoped_lock(&keeper->state_lock);

    while (text_equal(keeper->condition, known) && keeper->watch_count == watch)
        condition_wait(&keeper->state_changed, &keeper->state_lock, FOREVER);
    return keeper->watch_count == watch ? keeper->condition : NULL;
}

int keeper_report_conditions(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;
    struct vm_watch request = {0};

    if (call_decode(call, vm_watch_target(&request), err) < 0)
        return error_pass(err);
    keeper->disk_reserve_bytes = integer_or(request.disk_reserve_bytes, keeper->disk_reserve_bytes);
    pthread_mutex_lock(&keeper->state_lock);
    int watch = ++keeper->watch_count;
    pthread_cond_broadcast(&keeper->state_changed);
    pthread_mutex_unlock(&keeper->state_lock);

    call->replied = true;
    for (const char *known = ""; (known = await_other_condition(keeper, known, watch));) {
        if (channel_send_reply(call->fd, vm_condition_message(&(struct vm_condition){known}), err) <
            0)
            return error_pass(err);
    }
    return 0;
}

enum keeper_state keeper_await_state(struct keeper *keeper)
{
    scoped_lock(&keeper->state_lock);
    while (keeper->state == KEEPER_STARTING)
        condition_wait(&keeper->state_changed, &keeper->state_lock, FOREVER);
    return keeper->state;
}

static bool has_same_variables(struct text_map a, struct text_map b)
{
    FOR_EACH (variable, a) {
        if (!text_equal(variable->value, text_map_get(b, variable->key)))
            return false;
    }
    return a.count == b.count;
}

int keeper_apply_policy(struct keeper *keeper, const struct vm_policy *policy, struct error *err)
{
    struct text_map placeholders = {0};
    struct arena arena = {0};

    if (!policy->policy)
        return 0;
    if (network_set_policy(keeper->network, policy, err) < 0)
        return error_pass(err);
    FOR_EACH (secret, policy->policy->secrets) {
        if (secret->attached)
            secret_add_variables(&arena, &placeholders, secret->spec.description.name,
                                 secret->spec.aws);
    }
    keeper->placeholders_are_new |= !has_same_variables(placeholders, keeper->placeholders);
    arena_free(&keeper->placeholders_arena);
    keeper->placeholders_arena = arena;
    keeper->placeholders = placeholders;
    return 0;
}
