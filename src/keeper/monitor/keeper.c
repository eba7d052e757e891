/* The keeper's state, and its end. */
#include "keeper/monitor/keeper.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "keeper/monitor/fence.h"
#include "keeper/monitor/guest.h"
#include "lib/base/log.h"
#include "protocol/reasons.h"

/* A VM that is exiting closes its link first. */
#define EXIT_GRACE_MS 250
#define HALT_GRACE_MS 5000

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

    keeper->disk_reserve_bytes =
        json_get_integer(call->request, "disk_reserve_bytes", keeper->disk_reserve_bytes);
    pthread_mutex_lock(&keeper->state_lock);
    int watch = ++keeper->watch_count;
    pthread_cond_broadcast(&keeper->state_changed);
    pthread_mutex_unlock(&keeper->state_lock);

    call->replied = true;
    for (const char *known = ""; (known = await_other_condition(keeper, known, watch));) {
        auto_json json_t *news = json_pack("{ss}", "condition", known);

        if (channel_reply(call->fd, news, err) < 0)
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

void keeper_end(struct keeper *keeper)
{
    struct error why;

    keeper_set_state(keeper, KEEPER_ENDING);
    (void)error_refuse(&why, EBUSY, REASON_SANDBOX_NOT_RUNNING, "the sandbox is no longer running");
    link_fail(keeper->link, &why);
    fence_let_go();
    vmm_destroy(take_pointer(keeper->vmm));
    network_stop(take_pointer(keeper->network));
    if (keeper->processes)
        processes_finish(keeper->processes);
}

void keeper_record_end(struct keeper *keeper, const char *state, const char *reason,
                       const char *message)
{
    struct error err;

    log_warning("%s: %s", reason, message);
    if (record_end(keeper->dir, state, reason, message, &err) < 0)
        log_error("%s", err.text);
}

/* The console's word counts only if the agent has fallen silent too. */
static bool has_halted(struct keeper *keeper)
{
    int notices = vmm_halt_fd(keeper->vmm);
    struct error err;
    eventfd_t count;

    if (eventfd_read(notices, &count) < 0 || keeper->state != KEEPER_RUNNING ||
        keeper_is_frozen(keeper))
        return false;
    bool is_silent =
        link_call(keeper->link, LINK_PING, bytes_of_text(""), NULL, HALT_GRACE_MS, &err) < 0;
    /* A guest that goes on printing it must not keep the lock from others. */
    (void)eventfd_read(notices, &count);
    return is_silent && !fence_has_halted() && !vmm_has_stalled(keeper->vmm);
}

/* True if the VM can go on. Otherwise the reason is on record. */
static bool survives_trouble(struct keeper *keeper)
{
    struct error why;
    int trouble = link_trouble(keeper->link, &why);
    int64_t grace = deadline_after(trouble == -ECONNRESET ? EXIT_GRACE_MS : 0);

    if (io_wait(vmm_exit_fd(keeper->vmm), POLLIN, grace) > 0) {
        vmm_explain(keeper->vmm, &why);
        keeper_record_end(keeper, "stopped",
                          error_is(&why, REASON_VM_EXITED) ? "vm_exited" : "vm_lost", why.text);
        return false;
    }
    if (has_halted(keeper)) {
        keeper_record_end(keeper, "stopped", "vm_exited", "the guest powered off or halted");
        return false;
    }
    if (trouble == 0)
        return true;
    if (trouble == -ECONNRESET && guest_connect(keeper, GUEST_ANSWER_TIMEOUT_MS, &why) >= 0)
        return true;
    (void)error_wrap(
        &why, "the link to the guest failed; the disk is kept, and `berth start` boots from it");
    keeper_record_end(keeper, "failed", "guest_fault", why.text);
    return false;
}

void *keeper_watch_vm(void *argument)
{
    struct keeper *keeper = argument;
    struct pollfd watches[] = {{.events = POLLIN},
                               {.events = POLLIN},
                               {.fd = link_trouble_fd(keeper->link), .events = POLLIN}};

    pthread_mutex_lock(&keeper->lifecycle);
    watches[0].fd = vmm_exit_fd(keeper->vmm);
    watches[1].fd = vmm_halt_fd(keeper->vmm);
    do {
        pthread_mutex_unlock(&keeper->lifecycle);
        (void)poll(watches, COUNT_OF(watches), FOREVER);
        pthread_mutex_lock(&keeper->lifecycle);
    } while (survives_trouble(keeper));
    keeper_end(keeper);
    exit(EXIT_SUCCESS);
}
