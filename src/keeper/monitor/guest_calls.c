#include "keeper/monitor/guest_calls.h"

#include "keeper/monitor/fence.h"
#include "keeper/monitor/freeze.h"
#include "keeper/monitor/lease_follower.h"
#include "protocol/condition.h"
#include "protocol/guest_calls/process.h"

/* A disk is often full only until a copy that does not fit has failed. */
#define DISK_PATIENCE_MS 5000

static bool only_reads_logs(struct call *call)
{
    struct process_read_request request = {0};
    struct error ignored;

    if (call->id != CALL_PROCESS_READ)
        return call_has(call->id, WORKS_OFFLINE);
    return call_decode(call, process_read_request_target(&request), &ignored) == 0 &&
           !request.start;
}

static int admit_to_guest(struct keeper *keeper, enum keeper_state state, struct error *err)
{
    if (state != KEEPER_RUNNING)
        return error_refuse(err, EBUSY, REASON_SANDBOX_NOT_RUNNING, "the sandbox is not running");
    if (fence_admit(err) < 0)
        return error_pass(err);
    lease_follower_await_thaw(keeper);
    for (int64_t deadline = deadline_after(DISK_PATIENCE_MS); keeper->waits_for_disk;
         clock_sleep_ms(DISK_GLANCE_MS)) {
        if (!deadline_left(deadline))
            return error_disk_full(err);
    }
    return 0;
}

static int send_to_worker(struct keeper *keeper, const struct call *call, int connection,
                          struct error *err)
{
    struct keeper_command command = {COMMAND_SERVE_CALL, .is_claimed = keeper->claimed};
    auto_fd int request = memory_file_new(bytes_of_text(""));

    if (request < 0)
        return error_set(err, request, "pass the call on");
    if (call_forward(call, request, empty_message(NULL), err) < 0)
        return error_pass(err);
    if (lseek(request, 0, SEEK_SET) < 0)
        return error_set(err, errno, "pass the call on");
    return child_send(keeper->worker->child, command,
                      call->fd == connection ? FD_LIST(request, connection)
                                             : FD_LIST(request, connection, call->fd),
                      err);
}

void guest_call_pass_on(struct keeper *keeper, enum keeper_state state, struct call *call,
                        int connection)
{
    bool needs_guest = !keeper->serves_logs || !only_reads_logs(call);
    struct error err;

    if ((needs_guest && admit_to_guest(keeper, state, &err) < 0) ||
        send_to_worker(keeper, call, connection, &err) < 0)
        channel_fail(call->fd, &err);
}
