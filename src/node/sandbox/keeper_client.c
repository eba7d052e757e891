#include "node/sandbox/keeper_client.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "lib/base/unix_socket.h"
#include "lib/vmm/vmm.h"
#include "node/pool/capacity.h"
#include "protocol/reasons.h"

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

/* passed[n] becomes the keeper's descriptor n + 1. */
static int spawn_with(const char *program, int dir, const int passed[KEEPER_NODE_FD], pid_t *ret)
{
    char *const argv[] = {"berth-keeper", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    int spare = KEEPER_NODE_FD;

    /* By way of spare numbers, so that no descriptor is overwritten before it is copied. */
    for (int i = 0; i < KEEPER_NODE_FD; i++)
        spare = passed[i] > spare ? passed[i] : spare;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addfchdir_np(&actions, dir);
    for (int i = 0; i < KEEPER_NODE_FD; i++)
        posix_spawn_file_actions_adddup2(&actions, passed[i], spare + 1 + i);
    for (int i = 0; i < KEEPER_NODE_FD; i++)
        posix_spawn_file_actions_adddup2(&actions, spare + 1 + i, 1 + i);
    posix_spawn_file_actions_addclosefrom_np(&actions, KEEPER_NODE_FD + 1);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

    int failure = posix_spawn(ret, program, &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -failure;
}

/* The lock and the socket are made here, so that they stand from the keeper's first instant. */
static int spawn(const struct node *node, int dir, struct error *err)
{
    pid_t pid;

    /* A new lock file: a VMM that was just starting may still share the old one's lock. */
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

    const int passed[] = {log, log, listener, lock, node->life_pipe[0]};
    int result = spawn_with(node->keeper_program, dir, passed, &pid);
    if (result < 0)
        return error_set(err, result, "start %s", node->keeper_program);
    int keeper = pidfd_open(pid, 0);
    if (keeper < 0) {
        result = error_set(err, errno, "watch the keeper");
        (void)kill(pid, SIGKILL);
        (void)waitpid(pid, NULL, 0);
        return result;
    }
    return keeper;
}

int keeper_start(const struct node *node, int dir, json_t *arguments, struct error *err)
{
    int keeper = spawn(node, dir, err);
    if (keeper < 0)
        return error_pass(err);

    json_object_set_new(arguments, "output",
                        json_pack("{s:I, s:I}", "process_bytes",
                                  (json_int_t)(node->config->process_output_mib * MIB),
                                  "sandbox_bytes",
                                  (json_int_t)(node->config->sandbox_output_mib * MIB)));
    json_object_set_new(
        arguments, "rates",
        json_pack("{s:I, s:I, s:I}", "disk_bytes", (json_int_t)(node->config->disk_rate_mib * MIB),
                  "disk_operations", (json_int_t)node->config->disk_iops, "network_bytes",
                  (json_int_t)(node->config->network_rate_mib * MIB)));
    json_object_set_new(arguments, "disk_reserve_bytes",
                        json_integer(capacity_measure_disk(node).reserve_bytes));
    if (keeper_call(dir, "vm.start", arguments, NULL, err) < 0) {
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

    /* It goes round only while a keeper that has just started has yet to write its pid. */
    for (; lock >= 0 && is_locked(lock) && deadline_left(deadline); clock_sleep_ms(5)) {
        char text[16] = "";
        int64_t pid;

        if (pread(lock, text, sizeof(text) - 1, 0) < 0)
            return -1;
        text[strcspn(text, " \n")] = '\0';
        if (!text_to_integer(text, 2, INT32_MAX, &pid))
            continue;
        /* Still locked afterwards, so the pid was not reused in between. */
        auto_fd int keeper = pidfd_open((pid_t)pid, 0);
        return is_locked(lock) ? take_fd(&keeper) : -1;
    }
    return -1;
}

int keeper_ask(int dir, const char *call, json_t *arguments, struct error *err)
{
    auto_fd int fd = unix_connect(dir, KEEPER_SOCKET, err);

    if (fd < 0)
        return error_refuse(err, ECONNRESET, REASON_DISCONNECTED,
                            "the sandbox's keeper is gone; try again");
    return channel_request(fd, call, arguments, err) < 0 ? error_pass(err) : take_fd(&fd);
}

int keeper_await(int call, struct error *err)
{
    return channel_await(call, NULL, CALL_TIMEOUT_MS, err);
}

int keeper_call_within(int dir, const char *call, json_t *arguments, json_t **ret, int timeout_ms,
                       struct error *err)
{
    auto_fd int fd = keeper_ask(dir, call, arguments, err);

    return fd < 0 ? fd : channel_await(fd, ret, timeout_ms, err);
}

int keeper_call(int dir, const char *call, json_t *arguments, json_t **ret, struct error *err)
{
    return keeper_call_within(dir, call, arguments, ret, CALL_TIMEOUT_MS, err);
}

int keeper_hand_over(int dir, int caller, const json_t *request, struct error *err)
{
    auto_json json_t *marked = json_copy((json_t *)request);
    auto_fd int fd = unix_connect(dir, KEEPER_SOCKET, err);

    json_object_set_new(marked, "handed_over", json_true());
    if (fd < 0 || channel_send_json(fd, marked, PROMPT_TIMEOUT_MS, err) < 0)
        return error_pass(err);
    int result = unix_send_fd(fd, caller, PROMPT_TIMEOUT_MS);
    return result < 0 ? error_set(err, result, "reach the sandbox's keeper") : take_fd(&fd);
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
    /* Fails for a keeper that an earlier node started; init reaps that one. */
    (void)waitid(P_PIDFD, *keeper, &ending, WEXITED);
    close_fd(keeper);
}

void keeper_dismiss(int dir, int *keeper)
{
    auto_json json_t *arguments = json_pack("{s:b}", "kill", true);
    struct error ignored;

    if (*keeper >= 0 &&
        keeper_call_within(dir, "vm.stop", arguments, NULL, PROMPT_TIMEOUT_MS, &ignored) < 0)
        keeper_kill(*keeper);
    keeper_reap(keeper);
    vmm_sweep(dir);
}
