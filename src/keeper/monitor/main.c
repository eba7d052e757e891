/* berth-keeper: serves each call from the node on a thread of its own. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "keeper/monitor/disk_guard.h"
#include "keeper/monitor/fence.h"
#include "keeper/monitor/keeper.h"
#include "keeper/worker/diff.h"
#include "keeper/worker/files.h"
#include "keeper/worker/ports.h"
#include "lib/base/log.h"
#include "lib/base/unix_socket.h"
#include "protocol/reasons.h"

#define HANDOVER_TIMEOUT_MS 10000
#define GUEST_CALL_LIMIT 1024
/* A disk is often full only until a copy that does not fit has failed. */
#define DISK_PATIENCE_MS 5000

static struct keeper the_keeper = {
    .lifecycle = PTHREAD_MUTEX_INITIALIZER,
    .state_lock = PTHREAD_MUTEX_INITIALIZER,
    .condition = "",
};

static void serve_lifecycle_call(struct keeper *keeper, const struct call_handler *handler,
                                 struct call *call)
{
    scoped_lock(&keeper->lifecycle);
    (void)call_serve(handler, keeper, call);
    /* Exiting with the lock held, so that nothing finds the VM gone. */
    if (keeper->state == KEEPER_ENDING)
        exit(EXIT_SUCCESS);
}

static bool only_reads_logs(const struct call_handler *handler, const struct call *call)
{
    return call_has(handler->id, WORKS_OFFLINE) && !json_object_get(call->request, "start");
}

static const struct call_handler *find_link_call(const struct keeper *keeper,
                                                 const struct call *call)
{
    const struct call_handler *handler = keeper->claimed ? NULL : call_find(review_calls, call);

    handler = handler ? handler : call_find(port_calls, call);
    return handler ? handler : call_find(file_calls, call);
}

static int admit_to_guest(const struct keeper *keeper, enum keeper_state state, struct error *err)
{
    if (state != KEEPER_RUNNING)
        return error_refuse(err, EBUSY, REASON_SANDBOX_NOT_RUNNING, "the sandbox is not running");
    if (fence_admit(err) < 0)
        return error_pass(err);
    fence_await_thaw();
    for (int64_t deadline = deadline_after(DISK_PATIENCE_MS); keeper->waits_for_disk;
         clock_sleep_ms(DISK_GLANCE_MS)) {
        if (!deadline_left(deadline))
            return error_disk_full(err);
    }
    return 0;
}

static void serve_guest_call(struct keeper *keeper, enum keeper_state state, struct call *call)
{
    const struct call_handler *process_call = call_find(process_calls, call);
    bool reads_logs = keeper->processes && process_call && only_reads_logs(process_call, call);
    struct error err = {0};

    if (++keeper->open_calls > GUEST_CALL_LIMIT)
        (void)error_refuse(&err, EAGAIN, REASON_TOO_MANY,
                           "the sandbox has %d streams and calls open; close some",
                           GUEST_CALL_LIMIT);
    else if (!reads_logs)
        (void)admit_to_guest(keeper, state, &err);

    if (err.code)
        channel_fail(call->fd, &err);
    else if (process_call)
        (void)call_serve(process_call, keeper->processes, call);
    else
        (void)call_serve(find_link_call(keeper, call), keeper->link, call);
    keeper->last_call_ms = clock_wall_ms();
    keeper->open_calls--;
}

static void serve_request(struct call *call)
{
    static const struct call_handler first_call[] = {{CALL_VM_START, keeper_start_vm}, {0}};
    static const struct call_handler watch[] = {{CALL_VM_WATCH, keeper_report_conditions}, {0}};
    struct keeper *keeper = &the_keeper;
    auto_fd int caller = -1;

    if (json_get_flag(call->request, "handed_over", false)) {
        caller = unix_receive_fd(call->fd, HANDOVER_TIMEOUT_MS);
        if (caller < 0)
            return;
        call->fd = caller;
    }
    if (call_find(first_call, call)) {
        serve_lifecycle_call(keeper, first_call, call);
        /* Nothing would enforce the lease on a VM with no keeper, so it ends with this thread. */
        while (fence_is_in_use())
            (void)pause();
        return;
    }

    enum keeper_state state = keeper_await_state(keeper);
    const struct call_handler *handler = call_find(lifecycle_calls, call);
    if (handler)
        serve_lifecycle_call(keeper, handler, call);
    else if (call_find(watch, call))
        (void)call_serve(watch, keeper, call);
    else
        serve_guest_call(keeper, state, call);
}

static void *end_with_node_unless_claimed(void *argument)
{
    struct keeper *keeper = argument;

    (void)io_wait(KEEPER_NODE_FD, POLLIN, FOREVER);
    scoped_lock(&keeper->lifecycle);
    if (keeper->claimed)
        return NULL;
    keeper_end(keeper);
    exit(EXIT_SUCCESS);
}

static int set_up(struct keeper *keeper, struct error *err)
{
    char pid[16];

    (void)signal(SIGPIPE, SIG_IGN);
    for (int fd = KEEPER_LISTENER_FD; fd <= KEEPER_NODE_FD; fd++) {
        if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
            return error_say(err, EINVAL, "this program is started by berth serve");
    }
    int length = snprintf(pid, sizeof(pid), "%-10d\n", getpid());
    if (pwrite(KEEPER_LOCK_FD, pid, length, 0) < 0)
        return error_set(err, errno, "write " KEEPER_LOCK);

    condition_init(&keeper->state_changed);
    keeper->link = link_new_host();
    keeper->dir = folder_open(AT_FDCWD, ".", err);
    if (keeper->dir < 0 || fence_start(keeper, err) < 0)
        return error_pass(err);
    int result = thread_start(end_with_node_unless_claimed, keeper, NULL);
    return result < 0 ? error_set(err, result, "start a thread") : 0;
}

int main(void)
{
    struct error err;

    log_set_name("keeper");
    if (set_up(&the_keeper, &err) < 0) {
        log_error("%s", err.text);
        return EXIT_FAILURE;
    }
    call_serve_forever(KEEPER_LISTENER_FD, serve_request);
}
