/* Starts a command's process. The child shares the agent's memory until it executes, which saves
 * copying the address space. It starts inside its cgroup, since moving there would wait for an RCU
 * grace period.
 *
 * Because the memory is shared, the child may make only raw system calls. musl's setuid, for
 * example, would signal the agent's threads. */
#include "guest/process_spawn.h"

#include <linux/sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "protocol/reasons.h"

#define CHILD_STACK_SIZE (16 * KIB)

enum step {
    STEP_SESSION,
    STEP_USER,
    STEP_FOLDER,
    STEP_PROGRAM,
};

struct child {
    const struct plan *plan;
    const int *stdio;
    bool terminal;
    enum step step;
    int failure;
};

static bool enter_session(const struct child *child)
{
    const struct sigaction standard = {.sa_handler = SIG_DFL};
    sigset_t none;

    for (int fd = 0; fd < 3; fd++) {
        if (dup2(child->stdio[fd], fd) < 0)
            return false;
    }
    sigemptyset(&none);
    return setsid() >= 0 && (!child->terminal || ioctl(0, TIOCSCTTY, 0) == 0) &&
           sigaction(SIGPIPE, &standard, NULL) == 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

static bool become(const struct account *account)
{
    return syscall(SYS_setgroups, account->group_count, account->groups) == 0 &&
           (!account->gid || syscall(SYS_setgid, account->gid) == 0) &&
           (!account->uid || syscall(SYS_setuid, account->uid) == 0);
}

/* Like a shell, this tries the next path after a program that it may not run. */
static void execute(const struct plan *plan)
{
    bool denied = false;

    for (char **program = plan->programs.items; *program; program++) {
        execve(*program, plan->argv.items, plan->env.items);
        if (errno != ENOENT && errno != ENOTDIR && errno != EACCES)
            return;
        denied |= errno == EACCES;
    }
    errno = denied ? EACCES : ENOENT;
}

static void take_steps(struct child *child)
{
    if (!enter_session(child))
        return;
    child->step = STEP_USER;
    if (!become(&child->plan->account))
        return;
    child->step = STEP_FOLDER;
    if (chdir(child->plan->cwd) < 0)
        return;
    child->step = STEP_PROGRAM;
    execute(child->plan);
}

static void run_child(struct child *child)
{
    take_steps(child);
    child->failure = errno;
    _exit(EXIT_FAILURE);
}

/* libc has no clone3, and a child on a stack of its own cannot return through syscall(). */
static long clone_into(struct clone_args *arguments, struct child *child)
{
#ifdef __x86_64__
    long result;

    __asm__ volatile("syscall\n"
                     "test %%rax, %%rax\n"
                     "jnz 1f\n"
                     "mov %%rdx, %%rdi\n"
                     "call *%%rbx\n"
                     "1:"
                     : "=a"(result)
                     : "0"((long)SYS_clone3), "D"(arguments), "S"(sizeof(*arguments)), "d"(child),
                       "b"(run_child)
                     : "rcx", "r11", "memory", "cc");
    return result;
#else
#error "clone_into needs writing for this architecture"
#endif
}

static int explain(const struct child *child, struct error *err)
{
    const struct plan *plan = child->plan;
    const char *name = plan->argv.items[0], *cause = strerror(child->failure);

    if (child->step == STEP_SESSION)
        return error_set(err, child->failure, "set up the command's session");
    if (child->step == STEP_USER)
        return error_refuse(err, EINVAL, REASON_BAD_COMMAND, "become user %s: %s",
                            plan->account.name, cause);
    if (child->step == STEP_FOLDER)
        return error_refuse(err, EINVAL, REASON_BAD_COMMAND, "enter the working folder %.400s: %s",
                            plan->cwd, cause);
    if (child->failure == ENOENT)
        return error_refuse(err, ENOENT, REASON_COMMAND_NOT_FOUND, "%.400s: %s", name,
                            *name == '/' && access(name, F_OK) == 0
                                ? "its interpreter or loader was not found"
                                : "command not found");
    if (child->failure == E2BIG || child->failure == ENAMETOOLONG)
        return error_refuse(err, EINVAL, REASON_BAD_COMMAND,
                            "%.400s: %s; Linux takes 128 KiB in one argument or variable", name,
                            cause);
    return error_refuse(err, EACCES, REASON_COMMAND_NOT_EXECUTABLE, "%.400s: %s", name, cause);
}

int spawn(const struct plan *plan, const int stdio[3], bool terminal, int cgroup, pid_t *ret_pid,
          struct error *err)
{
    _Alignas(16) uint8_t stack[CHILD_STACK_SIZE];
    struct child child = {plan, stdio, terminal};
    struct clone_args arguments = {
        .flags =
            CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | CLONE_CLEAR_SIGHAND | CLONE_INTO_CGROUP,
        .parent_tid = (uintptr_t)ret_pid,
        .exit_signal = SIGCHLD,
        .stack = (uintptr_t)stack,
        .stack_size = sizeof(stack),
        .cgroup = cgroup,
    };
    long result = clone_into(&arguments, &child);

    if (result == -EAGAIN || result == -ENOMEM)
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "the sandbox is out of processes or memory; end some of its commands");
    if (result < 0)
        return error_say(err, SPAWN_BAD_GROUP, "start the command in its cgroup: %s",
                         strerror((int)-result));
    return child.failure ? explain(&child, err) : 0;
}
