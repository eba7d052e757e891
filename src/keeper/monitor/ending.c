#include "keeper/monitor/ending.h"

#include <poll.h>

#include "keeper/monitor/fence.h"
#include "lib/base/log.h"

void keeper_record_end(struct keeper *keeper, const char *state, const char *reason,
                       const char *message)
{
    struct error err;

    log_warning("%s: %s", reason, message);
    if (sandbox_end_write(keeper->dir, &(struct sandbox_end){state, reason, message}, &err) < 0)
        log_error("%s", err.text);
}

void keeper_end(struct keeper *keeper)
{
    if (keeper->state == KEEPER_ENDING)
        return;
    keeper_set_state(keeper, KEEPER_ENDING);

    int finishing = keeper->worker ? child_dismiss(keeper->worker->child) : -1;
    fence_let_go();
    vmm_destroy(take_pointer(keeper->vmm));
    network_stop(take_pointer(keeper->network));
    if (keeper->worker)
        child_stop(keeper->worker->child, finishing);
}

/* The node removes the cgroup once this process has left it by exiting. Moving out of it is slow,
 * so the monitor does that only if the node that started it is gone. */
void keeper_exit(struct keeper *keeper)
{
    if (keeper->worker && io_wait(KEEPER_NODE_FD, POLLIN, deadline_after(0)) > 0)
        jail_leave_and_sweep(keeper->dir);
    exit(EXIT_SUCCESS);
}
