/* berth-keeper, the monitor. Its main thread starts the VM and then only stays alive, since the
 * worker, the dialler and in a cluster the VMM die with the thread that started them. Every other
 * call from the node is served on a thread of its own. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>

#include "keeper/monitor/ending.h"
#include "keeper/monitor/fence.h"
#include "keeper/monitor/guest_calls.h"
#include "keeper/monitor/lease_follower.h"
#include "keeper/monitor/lifecycle.h"
#include "keeper/monitor/start.h"
#include "lib/base/log.h"
#include "lib/base/unix_socket.h"

#define HANDOVER_TIMEOUT_MS 10000

struct call_list {
    LIST_MEMBERS(struct call *);
};

static struct keeper the_keeper = {
    .cgroup = SANDBOX_CGROUP_NONE,
    .lifecycle = PTHREAD_MUTEX_INITIALIZER,
    .state_lock = PTHREAD_MUTEX_INITIALIZER,
    .condition = "",
};
/* Those that came before vm.start, as they may while a sandbox gets a new keeper. */
static struct call_list early_calls;

static void serve_lifecycle_call(struct keeper *keeper, const struct call_handler *handler,
                                 struct call *call)
{
    scoped_lock(&keeper->lifecycle);
    (void)call_serve(handler, keeper, call);
    if (keeper->state == KEEPER_ENDING)
        keeper_exit(keeper);
}

static int refuse_second_vm(void *keeper, struct call *call, struct error *err)
{
    return error_refuse(err, EBUSY, REASON_WRONG_STATE, "this keeper already has a VM");
}

static void serve_request(struct call *call)
{
    static const struct call_handler lockless_calls[] = {
        {CALL_VM_WATCH, keeper_report_conditions}, {CALL_VM_START, refuse_second_vm}, {0}};
    struct keeper *keeper = &the_keeper;
    struct hand_over mark = {0};
    int connection = call->fd;
    auto_fd int caller = -1;
    struct error ignored;

    if (call_decode(call, hand_over_target(&mark), &ignored) == 0 && mark.handed_over) {
        caller = unix_receive_fd(connection, HANDOVER_TIMEOUT_MS);
        if (caller < 0)
            return;
        call->fd = caller;
    }

    enum keeper_state state = keeper_await_state(keeper);
    if (call_find(lifecycle_calls, call))
        serve_lifecycle_call(keeper, call_find(lifecycle_calls, call), call);
    else if (call_find(lockless_calls, call))
        (void)call_serve(call_find(lockless_calls, call), keeper, call);
    else
        guest_call_pass_on(keeper, state, call, connection);
}

static void *serve_early_call(void *argument)
{
    auto_free struct call *call = argument;
    auto_fd int connection = call->fd;

    serve_request(call);
    call_free(call);
    return NULL;
}

static void *serve_later_calls(void *unused)
{
    call_serve_forever(KEEPER_LISTENER_FD, serve_request);
}

static void *end_with_node_unless_claimed(void *argument)
{
    struct keeper *keeper = argument;

    (void)io_wait(KEEPER_NODE_FD, POLLIN, FOREVER);
    scoped_lock(&keeper->lifecycle);
    if (keeper->claimed)
        return NULL;
    keeper_end(keeper);
    keeper_exit(keeper);
}

static int start_threads(struct keeper *keeper, struct error *err)
{
    if (fence_start(keeper, err) < 0 || lease_follower_start(keeper, err) < 0)
        return error_pass(err);

    int result = thread_start(end_with_node_unless_claimed, keeper, NULL);
    FOR_EACH (call, early_calls)
        result = result < 0 ? result : thread_start(serve_early_call, *call, NULL);
    if (result == 0)
        result = thread_start(serve_later_calls, NULL, NULL);
    return result < 0 ? error_set(err, result, "start a thread") : 0;
}

static int start(void *context, struct call *call, struct error *err)
{
    struct keeper *keeper = context;
    struct vm_start request = {0};

    if (call_decode(call, vm_start_target(&request), err) < 0 ||
        keeper_prepare(keeper, &request, err) < 0 || start_threads(keeper, err) < 0 ||
        keeper_start_vm(keeper, &request, err) < 0) {
        keeper_end(keeper);
        return error_pass(err);
    }
    return 0;
}

/* Serves vm.start, and sets aside what comes before it. False if the node is gone first. */
static bool serve_first_call(struct keeper *keeper)
{
    struct pollfd watches[] = {{KEEPER_LISTENER_FD, POLLIN}, {KEEPER_NODE_FD, POLLIN}};

    while (poll(watches, COUNT_OF(watches), FOREVER) < 0 || watches[0].revents) {
        auto_fd int connection = unix_accept(KEEPER_LISTENER_FD, 0);
        auto_free struct call *call = alloc_zeroed(sizeof(*call));
        struct error err;

        if (connection < 0)
            continue;
        if (call_take(connection, call, &err) < 0) {
            channel_fail(connection, &err);
        } else if (call->id == CALL_VM_START) {
            serve_lifecycle_call(keeper, &(struct call_handler){CALL_VM_START, start}, call);
            call_free(call);
            return true;
        } else {
            take_fd(&connection);
            LIST_ADD(&keeper->arena, &early_calls, take_pointer(call));
        }
    }
    return false;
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
    keeper->dir = folder_open(AT_FDCWD, ".", err);
    return keeper->dir < 0 ? error_pass(err) : 0;
}

int main(void)
{
    struct keeper *keeper = &the_keeper;
    struct error err;

    log_set_name("keeper");
    if (set_up(keeper, &err) < 0) {
        log_error("%s", err.text);
        return EXIT_FAILURE;
    }
    if (!serve_first_call(keeper))
        return EXIT_SUCCESS;
    log_set_request("");
    /* Only now, so that the start does not wait for it. */
    if (cgroup_join_unified(&keeper->cgroup.parts[CGROUP_MONITOR], &err) < 0)
        log_warning("this keeper stays outside its sandbox's cgroup: %s", err.text);
    for (;;)
        (void)pause();
}
