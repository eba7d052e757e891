#include "keeper/monitor/vm_watch.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "keeper/monitor/ending.h"
#include "keeper/monitor/fence.h"
#include "keeper/monitor/guest.h"
#include "protocol/link/link.h"

/* A VM that is exiting closes its link first. */
#define EXIT_GRACE_MS 250
#define HALT_GRACE_MS 5000

/* A halt on the console counts only if the agent has fallen silent too. */
static bool has_halted(struct keeper *keeper)
{
    int notices = keeper->worker->halts;
    struct error err;
    eventfd_t count;

    if (eventfd_read(notices, &count) < 0 || keeper->state != KEEPER_RUNNING ||
        keeper_is_frozen(keeper))
        return false;
    bool is_silent =
        worker_call_guest(keeper->worker, LINK_PING, bytes_of_text(""), HALT_GRACE_MS, &err) < 0;
    /* A guest that goes on printing it must not keep the lock from others. */
    (void)eventfd_read(notices, &count);
    return is_silent && !fence_has_halted() && !vmm_has_stalled(keeper->vmm);
}

/* True if the VM can go on. Otherwise the reason is on record. */
static bool survives_trouble(struct keeper *keeper)
{
    struct error why;
    int trouble = worker_check_link(keeper->worker, &why);
    int64_t grace = deadline_after(trouble == -ECONNRESET ? EXIT_GRACE_MS : 0);

    if (io_wait(vmm_process(keeper->vmm)->pidfd, POLLIN, grace) > 0) {
        vmm_explain(keeper->vmm, &why);
        keeper_record_end(keeper, ENDED_STOPPED,
                          error_is(&why, REASON_VM_EXITED) ? REASON_VM_EXITED : REASON_VM_LOST,
                          why.text);
        return false;
    }
    if (has_halted(keeper)) {
        keeper_record_end(keeper, ENDED_STOPPED, REASON_VM_EXITED,
                          "the guest powered off or halted");
        return false;
    }
    if (trouble == 0)
        return true;
    if (trouble == -ECONNRESET && guest_connect(keeper, GUEST_ANSWER_TIMEOUT_MS, &why) >= 0)
        return true;
    (void)error_wrap(
        &why, "the link to the guest failed; the disk is kept, and `berth start` boots from it");
    keeper_record_end(keeper, ENDED_FAILED, REASON_GUEST_FAULT, why.text);
    return false;
}

void *keeper_watch_vm(void *argument)
{
    struct keeper *keeper = argument;
    struct pollfd watches[] = {
        {.events = POLLIN}, {.events = POLLIN}, {.fd = keeper->worker->troubles, .events = POLLIN}};

    pthread_mutex_lock(&keeper->lifecycle);
    watches[0].fd = vmm_process(keeper->vmm)->pidfd;
    watches[1].fd = keeper->worker->halts;
    do {
        pthread_mutex_unlock(&keeper->lifecycle);
        (void)poll(watches, COUNT_OF(watches), FOREVER);
        pthread_mutex_lock(&keeper->lifecycle);
    } while (survives_trouble(keeper));
    keeper_end(keeper);
    keeper_exit(keeper);
}
