#include "keeper/monitor/child.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/base/log.h"
#include "lib/base/program.h"
#include "lib/base/thread.h"
#include "lib/vmm/jail.h"

/* Beyond a command's own timeout, for a child that waits for the disk or for a CPU. */
#define SLACK_MS 30000
/* A rest after each request, so that a flood of them cannot use up the monitor's CPU time. */
#define REQUEST_REST_MS 1
#define EXIT_GRACE_MS 100
/* A gateway needs seven for each of its 1,024 connections, and the worker a few for each call. */
#define DESCRIPTORS_WANTED ((rlim_t)16384)

struct child {
    struct child_plan plan;
    struct jail process;
    int commands, requests;
    pthread_t server;
    _Atomic bool is_dismissed;
};

/* Returns only if the child has been dismissed. */
static int give_up(struct child *child, const char *why, struct error *err)
{
    siginfo_t end = {0};

    if (child->is_dismissed)
        return error_refuse(err, ECONNRESET, REASON_DISCONNECTED, "the sandbox's keeper is ending");
    if (jail_has_exited(&child->process, EXIT_GRACE_MS) &&
        waitid(P_PIDFD, child->process.pidfd, &end, WEXITED | WNOHANG | WNOWAIT) == 0)
        log_error("%s ended with %s %d, so this keeper ends too", child->plan.program,
                  end.si_code == CLD_EXITED ? "status" : "signal", end.si_status);
    else
        log_error("%s %s, so this keeper ends", child->plan.program, why);
    _exit(EXIT_FAILURE);
}

static int serve_request(struct child *child, struct bytes packet, int *ret_fd, struct error *err)
{
    struct keeper_request request;

    if (keeper_request_parse(packet, child->plan.role, &request, err) < 0)
        return error_pass(err);
    return child->plan.serve(child->plan.context, &request, ret_fd, err);
}

static void *serve_requests(void *argument)
{
    struct child *child = argument;
    struct error err;

    for (;; clock_sleep_ms(REQUEST_REST_MS)) {
        uint8_t packet[sizeof(struct keeper_request)];
        struct keeper_reply reply = {0};
        auto_fd int fd = -1;
        ssize_t got = seqpacket_receive(child->requests, packet, sizeof(packet), 0, NULL, FOREVER);

        if (got < 0 && got != -EBADMSG)
            break;
        int result = got < 0
                         ? error_say(&err, EPERM, "the request is too long, or has a descriptor")
                         : serve_request(child, bytes_of(packet, got), &fd, &err);
        keeper_reply_set(&reply, result, &err);
        if (seqpacket_send(child->requests, bytes_of(&reply, sizeof(reply)),
                           fd < 0 ? NO_FDS : FD_LIST(fd), 0) < 0)
            break;
    }
    (void)give_up(child, "no longer reads its replies", &err);
    return NULL;
}

/* For the children to inherit. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < DESCRIPTORS_WANTED) {
        limit.rlim_cur = min_size(limit.rlim_max, DESCRIPTORS_WANTED);
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int spawn(struct child *child, struct error *err)
{
    const struct child_plan *plan = &child->plan;
    auto_fd_list struct fd_list its_ends = FD_LIST(open("/dev/null", O_RDWR | O_CLOEXEC), -1, -1);
    int *own_ends[] = {&child->commands, &child->requests};
    auto_free char *program = NULL;

    if (its_ends.fds[0] < 0)
        return error_set(err, errno, "open /dev/null");
    for (size_t i = 0; i < COUNT_OF(own_ends); i++) {
        int ends[2], result = seqpacket_pair(ends);
        if (result < 0)
            return error_set(err, result, "create a socket for %s", plan->program);
        *own_ends[i] = ends[0];
        its_ends.fds[1 + i] = ends[1];
    }

    const int fds[] = {its_ends.fds[0], its_ends.fds[0], STDERR_FILENO,
                       its_ends.fds[1], its_ends.fds[2], plan->extra_fd};
    if (program_find_own(plan->program, &program, err) < 0)
        return error_pass(err);
    return jail_start_own(program, (const char *[]){plan->program, CHILD_PROTOCOL, NULL}, plan->dir,
                          fds, COUNT_OF(fds), plan->cgroup, &child->process, err);
}

int child_start(const struct child_plan *plan, struct child **ret, struct error *err)
{
    struct child *child = alloc_zeroed(sizeof(*child));

    *child = (struct child){*plan, {.pidfd = -1}, .commands = -1, .requests = -1};
    raise_descriptor_limit();
    int result = spawn(child, err);
    if (result == 0 && thread_start(serve_requests, child, &child->server) < 0)
        result = error_set(err, EAGAIN, "start a thread");
    if (result < 0) {
        jail_kill(&child->process);
        child_free(child);
        return result;
    }
    *ret = child;
    return 0;
}

int child_send(struct child *child, struct keeper_command command, struct fd_list fds,
               struct error *err)
{
    int result = seqpacket_send(child->commands, bytes_of(&command, sizeof(command)), fds,
                                child->is_dismissed ? 0 : SLACK_MS);

    if (result == -ETIMEDOUT || result == -EPIPE || result == -ECONNRESET)
        return give_up(child, "takes no more commands", err);
    return result < 0 ? error_set(err, result, "reach %s", child->plan.program) : 0;
}

int child_begin(struct child *child, struct keeper_command command, struct fd_list fds,
                struct error *err)
{
    int ends[2], result = seqpacket_pair(ends);

    if (result < 0)
        return error_set(err, result, "reach %s", child->plan.program);
    auto_fd int pending = ends[0];
    auto_fd int reply_socket = ends[1];

    struct fd_list all = FD_LIST(reply_socket);
    for (size_t i = 0; i < fds.count && all.count < SEQPACKET_FD_LIMIT; i++)
        all.fds[all.count++] = fds.fds[i];
    command.wants_reply = true;
    return child_send(child, command, all, err) < 0 ? error_pass(err) : take_fd(&pending);
}

int child_await(struct child *child, int pending, int timeout_ms, struct keeper_reply *ret,
                struct error *err)
{
    uint8_t packet[sizeof(struct keeper_reply)];
    struct keeper_reply reply;
    ssize_t got =
        seqpacket_receive(pending, packet, sizeof(packet), 0, NULL, timeout_ms + SLACK_MS);

    if (got < 0 || !keeper_reply_parse(bytes_of(packet, got), &reply))
        return give_up(child, got == -ETIMEDOUT ? "did not answer in time" : "gave no valid reply",
                       err);
    if (ret)
        *ret = reply;
    return keeper_reply_error(&reply, err);
}

int child_call(struct child *child, struct keeper_command command, struct fd_list fds,
               struct keeper_reply *ret, struct error *err)
{
    auto_fd int pending = child_begin(child, command, fds, err);

    if (ret)
        *ret = (struct keeper_reply){0};
    return pending < 0 ? pending : child_await(child, pending, command.timeout_ms, ret, err);
}

int child_dismiss(struct child *child)
{
    struct error ignored;

    child->is_dismissed = true;
    return child_begin(child, (struct keeper_command){COMMAND_FINISH}, NO_FDS, &ignored);
}

void child_stop(struct child *child, int finishing)
{
    struct error ignored;

    if (finishing >= 0)
        (void)child_await(child, finishing, 0, NULL, &ignored);
    close_fd(&finishing);
    (void)shutdown(child->requests, SHUT_RDWR);
    pthread_join(child->server, NULL);
    jail_kill(&child->process);
}

void child_free(struct child *child)
{
    close_fd(&child->commands);
    close_fd(&child->requests);
    free(child);
}
