#include "node/sandbox/keeper_client.h"

#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "lib/base/spawning.h"
#include "lib/base/unix_socket.h"
#include "lib/vmm/vmm.h"
#include "node/pool/capacity.h"

/* The keeper bounds its own waits; this only catches one that hangs. */
#define CALL_TIMEOUT_MS (15 * 60 * 1000)
#define PROMPT_TIMEOUT_MS 10000
#define LOG_LIMIT MIB

static int open_log(int dir)
{
    struct stat status;

    if (fstatat(dir, KEEPER_LOG, &status, 0) == 0 && status.st_size > LOG_LIMIT)
        (void)unlinkat(dir, KEEPER_LOG, 0);
    return openat(dir, KEEPER_LOG, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

/* The lock and the socket are made here, so that both exist as soon as the keeper does. */
static int spawn(const struct node *node, int dir, struct error *err)
{
    /* The lock file is new, since a VMM that was just starting may still hold the old one's lock.
     */
    (void)unlinkat(dir, KEEPER_LOCK, 0);
    auto_fd int lock = openat(dir, KEEPER_LOCK, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return error_set(err, errno, "create " KEEPER_LOCK);
    auto_fd int log = open_log(dir);
    if (log < 0)
        return error_set(err, errno, "open " KEEPER_LOG);
    auto_fd int listener = unix_listen(dir, KEEPER_SOCKET, err);
    if (listener < 0)
        return error_pass(err);

    /* protocol/keeper/folder.h names these descriptors. */
    pid_t pid = spawn_program(
        &(struct spawn_plan){node->keeper_program, (const char *const[]){"berth-keeper", NULL},
                             SPAWN_FDS(SPAWN_NULL, log, log, listener, lock, node->life_pipe[0]),
                             .dir = &dir, .detached = true});
    if (pid < 0)
        return error_set(err, pid, "start %s", node->keeper_program);
    int keeper = pidfd_open(pid, 0);
    if (keeper < 0) {
        int result = error_set(err, errno, "watch the keeper");
        (void)kill(pid, SIGKILL);
        (void)spawn_wait(pid);
        return result;
    }
    return keeper;
}

int keeper_start(const struct node *node, int dir, const struct vm_start *request,
                 struct error *err)
{
    const struct config *config = node->config;
    struct vm_start start = *request;
    int keeper = spawn(node, dir, err);

    if (keeper < 0)
        return error_pass(err);
    start.output =
        (struct output_limits){config->process_output_mib * MIB, config->sandbox_output_mib * MIB};
    start.rates = (struct vmm_rates){config->disk_rate_mib * MIB, config->disk_iops,
                                     config->network_rate_mib * MIB};
    start.disk_reserve_bytes = capacity_measure_disk(node).reserve_bytes;
    if (keeper_call(dir, rpc_vm_start(&start, NULL, NULL), err) < 0) {
        keeper_reap(&keeper);
        /* A killed keeper's VM may hold a sandbox's only memory, and the next keeper adopts it. */
        if (!error_is(err, REASON_DISCONNECTED))
            vmm_sweep(dir);
        return error_pass(err);
    }
    return keeper;
}

static bool is_locked(int lock)
{
    if (flock(lock, LOCK_SH | LOCK_NB) < 0)
        return errno == EWOULDBLOCK;
    (void)flock(lock, LOCK_UN);
    return false;
}

int keeper_find(int dir)
{
    auto_fd int lock = openat(dir, KEEPER_LOCK, O_RDONLY | O_CLOEXEC);
    int64_t deadline = deadline_after(PROMPT_TIMEOUT_MS);

    /* The loop repeats only while a keeper that has just started has yet to write its pid. */
    for (; lock >= 0 && is_locked(lock) && deadline_left(deadline); clock_sleep_ms(5)) {
        char text[16] = "";
        int64_t pid;

        if (pread(lock, text, sizeof(text) - 1, 0) < 0)
            return -1;
        text[strcspn(text, " \n")] = '\0';
        if (!text_to_integer(text, 2, INT32_MAX, &pid))
            continue;
        /* If the file is still locked afterwards, the pid was not reused in between. */
        auto_fd int keeper = pidfd_open((pid_t)pid, 0);
        return is_locked(lock) ? take_fd(&keeper) : -1;
    }
    return -1;
}

int keeper_ask(int dir, struct rpc rpc, struct error *err)
{
    auto_fd int fd = unix_connect(dir, KEEPER_SOCKET, err);

    if (fd < 0)
        return error_refuse(err, ECONNRESET, REASON_DISCONNECTED,
                            "the sandbox's keeper is gone; try again");
    return rpc_send(fd, rpc, err) < 0 ? error_pass(err) : take_fd(&fd);
}

int keeper_await(int connection, struct error *err)
{
    return channel_await_reply(connection, NULL, NO_MESSAGE, CALL_TIMEOUT_MS, err);
}

int keeper_call_within(int dir, struct rpc rpc, int timeout_ms, struct error *err)
{
    auto_fd int fd = keeper_ask(dir, rpc, err);

    return fd < 0 ? fd : rpc_await(fd, rpc, timeout_ms, err);
}

int keeper_call(int dir, struct rpc rpc, struct error *err)
{
    return keeper_call_within(dir, rpc, CALL_TIMEOUT_MS, err);
}

int keeper_hand_over(int dir, struct call *call, struct error *err)
{
    auto_fd int fd = unix_connect(dir, KEEPER_SOCKET, err);

    if (fd < 0 || call_forward(call, fd, hand_over_message(&(struct hand_over){true}), err) < 0)
        return error_pass(err);
    int result = unix_send_fd(fd, call->fd, PROMPT_TIMEOUT_MS);
    if (result < 0)
        return error_set(err, result, "reach the sandbox's keeper");
    call->replied = true;
    return take_fd(&fd);
}

bool keeper_has_exited(int keeper)
{
    return io_wait(keeper, POLLIN, deadline_after(0)) > 0;
}

void keeper_kill(int keeper)
{
    (void)pidfd_send_signal(keeper, SIGKILL, NULL, 0);
}

void keeper_reap(int *keeper)
{
    siginfo_t ending;

    if (*keeper < 0)
        return;
    if (io_wait(*keeper, POLLIN, deadline_after(PROMPT_TIMEOUT_MS)) < 0) {
        keeper_kill(*keeper);
        (void)io_wait(*keeper, POLLIN, FOREVER);
    }
    /* This fails for a keeper that an earlier node started, which init reaps. */
    (void)waitid(P_PIDFD, *keeper, &ending, WEXITED);
    close_fd(keeper);
}

void keeper_dismiss(int dir, int *keeper)
{
    struct vm_stop stop = {.kill = true};
    struct error ignored;

    if (*keeper >= 0 &&
        keeper_call_within(dir, rpc_vm_stop(&stop, NULL, NULL), PROMPT_TIMEOUT_MS, &ignored) < 0)
        keeper_kill(*keeper);
    keeper_reap(keeper);
    vmm_sweep(dir);
}
