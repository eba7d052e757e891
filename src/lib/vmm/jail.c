/* A jail leaves two records in VM_FOLDER, each written before what it describes can outlive the
 * caller: the cgroup's names before it is made, and the process's identity while that process still
 * waits for permission to go on. Neither needs a sync, since a power cut ends both. */
#include "lib/vmm/jail.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/base/log.h"
#include "lib/vmm/jail_steps.h"

#define CGROUP_RECORD VM_FOLDER "/cgroup.json"
#define PROCESS_RECORD VM_FOLDER "/process.json"
#define START_TIMEOUT_MS 60000
#define START_TIME_FIELD 22

/* Puts the descriptors at 0 and up, and marks all others to close on exec. The calls bypass libc,
 * since ThreadSanitizer does not know that the child has its own descriptors, and would see races.
 */
static const char *arrange_fds(int *fds, int count)
{
    for (int i = 0; i < count; i++) {
        if (fds[i] >= 0 && (fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, count)) < 0)
            return "pass descriptors";
    }
    for (int i = 0; i < count; i++) {
        if (fds[i] < 0)
            (void)syscall(SYS_close, i);
        else if (syscall(SYS_dup3, fds[i], i, 0) < 0)
            return "pass descriptors";
    }
    return close_range(count, ~0U, CLOSE_RANGE_CLOEXEC) < 0 ? "close descriptors" : NULL;
}

static void unblock_signals(void)
{
    sigset_t none;

    sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
}

/* After the change of user, which would undo it. The socket tells if the parent is gone already. */
static const char *tie_to_parent(int parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || poll(&(struct pollfd){.fd = parent}, 1, 0) != 0)
        return "tie the VMM to its keeper";
    return NULL;
}

static const char *become_vmm(const struct jail_plan *plan, int *parent)
{
    int fds[JAIL_FIRST_FD + JAIL_MOST_FDS + 1] = {open("/dev/null", O_RDONLY | O_CLOEXEC),
                                                  plan->output, plan->output};
    int count = JAIL_FIRST_FD;
    const char *failed = NULL;
    uid_t id;

    if (fds[0] < 0)
        return "open /dev/null";
    for (int i = 0; i < plan->fd_count; i++)
        fds[count++] = plan->fds[i];
    if (cgroup_join(plan->cgroup) < 0)
        return "join the cgroup";
    if (setns(plan->namespaces.net, CLONE_NEWNET) < 0)
        return "join the network namespace";
    if ((plan->open_tap && (failed = jail_open_tap(&fds[count++]))) ||
        (failed = jail_enter_namespaces(plan->dir)))
        return failed;
    if (io_read_exactly(*parent, &id, sizeof(id), FOREVER) < 0)
        return "hear from the keeper";

    unblock_signals();
    *parent = fcntl(*parent, F_DUPFD_CLOEXEC, count);
    if ((!plan->open_tap && (failed = jail_hand_over_tap(id))) ||
        (failed = jail_enter_root(plan, id)) || (failed = arrange_fds(fds, count)) ||
        (failed = jail_limit_resources(plan)) || (failed = jail_drop_privileges(id)) ||
        (plan->ends_with_thread && (failed = tie_to_parent(*parent))) ||
        (plan->filter && (failed = jail_install_filter(plan->filter))))
        return failed;
    execve(plan->argv[0], (char *const *)plan->argv, (char *const[]){NULL});
    return "run the VMM (berth's home must allow execution)";
}

/* With the boot's id, a start time tells a process from any later one with its pid. */
static char *birth_of(pid_t pid)
{
    auto_free char *path = text_format("/proc/%d/stat", pid);
    auto_buffer struct buffer status = {0};
    auto_buffer struct buffer boot = {0};
    struct error ignored;

    if (file_read(AT_FDCWD, path, 4 * KIB, &status, &ignored) < 0 ||
        file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", KIB, &boot, &ignored) < 0)
        return NULL;
    /* The second field is the program's name, which may hold anything. */
    const char *field = strrchr(buffer_text(&status), ')');
    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    return field ? text_format("%.36s %llu", buffer_text(&boot), strtoull(field, NULL, 10)) : NULL;
}

static int release_child(int dir, pid_t pid, int child, struct error *err)
{
    auto_free char *birth = birth_of(pid);
    struct jail_process record = {pid};
    uid_t id = JAIL_ID_BASE + pid;
    struct jail_failure failure;

    if (!birth)
        return error_say(err, ESRCH, "the VMM is not in /proc; mount this pid namespace's own");
    text_set(record.birth, sizeof(record.birth), birth);
    if (document_write(dir, PROCESS_RECORD, jail_process_message(&record), SURVIVES_CRASH, err) < 0)
        return error_pass(err);
    /* If the child has failed already, its reason is waiting. */
    (void)send(child, &id, sizeof(id), MSG_NOSIGNAL);
    if (io_wait(child, POLLIN, deadline_after(START_TIMEOUT_MS)) < 0)
        return error_say(err, ETIMEDOUT, "the VMM did not start within a minute");
    if (io_read_exactly(child, &failure, sizeof(failure), FOREVER) == 0)
        return error_set(err, failure.code, "%.*s", (int)sizeof(failure.step), failure.step);
    return 0;
}

static int spawn(const struct jail_plan *plan, struct jail *ret, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "create a socket pair");
    auto_fd int child = ends[0];
    auto_fd int parent = ends[1];

    struct jail jail = {.pid = jail_fork(plan->namespaces.user, plan->cgroup->unified)};
    if (jail.pid < 0)
        return error_set(err, errno, "create a process in a pid namespace");
    if (jail.pid == 0) {
        close_fd(&child);
        const char *step = become_vmm(plan, &parent);
        jail_report_and_exit(parent, step);
    }
    close_fd(&parent);

    jail.pidfd = (int)syscall(SYS_pidfd_open, jail.pid, 0);
    if (jail.pidfd < 0) {
        (void)error_set(err, errno, "watch the VMM");
        close_fd(&child);
        (void)waitpid(jail.pid, NULL, 0);
        return error_pass(err);
    }
    if (release_child(plan->dir, jail.pid, child, err) < 0) {
        jail_kill(&jail);
        return error_pass(err);
    }
    *ret = jail;
    return 0;
}

int jail_start(const struct jail_plan *plan, struct jail *ret, struct error *err)
{
    if (plan->fd_count > JAIL_MOST_FDS)
        return error_say(err, EINVAL, "a jail takes at most %d descriptors", JAIL_MOST_FDS);
    return spawn(plan, ret, err) < 0 ? error_wrap(err, "jail the VMM") : 0;
}

/* posix_spawn cannot start a process in a cgroup, and moving one there afterwards is slow. */
int jail_start_own(const char *program, const char *const *argv, int dir, const int *fds,
                   int fd_count, const struct cgroup_entry *cgroup, struct jail *ret,
                   struct error *err)
{
    int passed[JAIL_MOST_FDS];

    if (fd_count > JAIL_MOST_FDS)
        return error_say(err, EINVAL, "a jail takes at most %d descriptors", JAIL_MOST_FDS);
    memcpy(passed, fds, fd_count * sizeof(*fds));

    pid_t parent = getpid();
    pid_t pid = jail_clone(0, cgroup->unified);
    if (pid < 0)
        return error_set(err, errno, "start %s", program);
    if (pid == 0) {
        unblock_signals();
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
            cgroup_join(cgroup) == 0 && fchdir(dir) == 0 && !arrange_fds(passed, fd_count))
            execve(program, (char *const *)argv, (char *const[]){NULL});
        jail_exit(JAIL_EXEC_FAILED);
    }

    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0) {
        (void)error_set(err, errno, "watch %s", program);
        (void)kill(pid, SIGKILL);
        (void)waitpid(pid, NULL, 0);
        return error_pass(err);
    }
    *ret = (struct jail){pid, pidfd};
    return 0;
}

int jail_prepare(int dir, const struct cgroup_limits *vmm_limits, struct sandbox_cgroup *into,
                 struct error *err)
{
    auto_arena struct arena arena = {0};
    struct cgroup_plan plan = cgroup_plan_new(&arena);

    if (file_exists(dir, VM_FOLDER))
        jail_sweep(dir);
    if (mkdirat(dir, VM_FOLDER, 0700) < 0)
        return error_set(err, errno, "create folder " VM_FOLDER);
    if (document_write(dir, CGROUP_RECORD, cgroup_plan_message(&plan), SURVIVES_CRASH, err) < 0 ||
        cgroup_create(&plan, vmm_limits, 0, into, err) < 0)
        return error_wrap(err, "jail the VMM");
    return 0;
}

static int read_cgroup_plan(int dir, struct arena *arena, struct cgroup_plan *ret,
                            struct error *err)
{
    return document_read(dir, CGROUP_RECORD, arena, cgroup_plan_target(ret), err);
}

/* The caller's own move shows whether it may start processes in that cgroup: the server may have
 * been in another one when the VMM started. */
int jail_reopen(int dir, const struct cgroup_limits *vmm_limits, struct sandbox_cgroup *into,
                struct error *err)
{
    auto_arena struct arena arena = {0};
    struct cgroup_plan plan = {0};
    struct jail jail;

    if (jail_find(dir, &jail, err) < 0)
        return error_pass(err);
    if (read_cgroup_plan(dir, &arena, &plan, err) < 0 ||
        cgroup_create(&plan, vmm_limits, jail.pid, into, err) < 0 ||
        cgroup_join_unified(&into->parts[CGROUP_MONITOR], err) < 0) {
        log_warning("this keeper stays outside its sandbox's cgroup: %s", err->text);
        sandbox_cgroup_close(into);
    }
    close_fd(&jail.pidfd);
    return 0;
}

/* A record that is missing, or that a power cut emptied, names no process. */
int jail_find(int dir, struct jail *ret, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct jail_process record = {0};

    if (document_read(dir, PROCESS_RECORD, &arena, jail_process_target(&record), err) < 0 &&
        err->code != ENOENT && err->code != EBADMSG)
        return error_pass(err);

    struct jail jail = {.pid = record.pid};
    auto_fd int pidfd = jail.pidfd = (int)syscall(SYS_pidfd_open, jail.pid, 0);
    if (pidfd < 0 && errno != ESRCH && errno != EINVAL && errno != ENOENT)
        return error_set(err, errno, "find the VMM");

    auto_free char *birth = pidfd < 0 ? NULL : birth_of(jail.pid);
    if (!text_equal(birth, record.birth) || jail_has_exited(&jail, 0))
        return error_say(err, ESRCH, "the VMM is gone");
    *ret = (struct jail){jail.pid, take_fd(&pidfd)};
    return 0;
}

bool jail_has_exited(const struct jail *jail, int timeout_ms)
{
    return jail->pidfd < 0 || io_wait(jail->pidfd, POLLIN, deadline_after(timeout_ms)) > 0;
}

bool jail_exited_cleanly(const struct jail *jail)
{
    siginfo_t ended = {0};

    return jail->pidfd >= 0 &&
           waitid(P_PIDFD, jail->pidfd, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           ended.si_code == CLD_EXITED && ended.si_status == 0;
}

int jail_open_proc(const struct jail *jail, const char *name, struct error *err)
{
    auto_free char *path = text_format("/proc/%d/%s", jail->pid, name);
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    int code = errno;

    /* Checked afterwards: if it still runs, the pid was its own. */
    if (jail_has_exited(jail, 0))
        return error_say(err, ESRCH, "the VMM is gone");
    return fd < 0 ? error_set(err, code, "open %s", path) : take_fd(&fd);
}

int jail_namespaces(const struct jail *jail, struct namespaces *ret, struct error *err)
{
    auto_fd int net = jail_open_proc(jail, "ns/net", err);
    auto_fd int user = net < 0 ? -1 : jail_open_proc(jail, "ns/user", err);
    struct stat ours;
    struct stat theirs;

    if (user < 0)
        return error_pass(err);
    if (stat("/proc/self/ns/user", &ours) < 0 || fstat(user, &theirs) < 0)
        return error_set(err, errno, "compare user namespaces");
    ret->net = take_fd(&net);
    ret->user = ours.st_ino == theirs.st_ino ? -1 : take_fd(&user);
    return 0;
}

void jail_kill(struct jail *jail)
{
    siginfo_t ended;

    if (jail->pidfd < 0)
        return;
    if (syscall(SYS_pidfd_send_signal, jail->pidfd, SIGKILL, NULL, 0) == 0)
        (void)jail_has_exited(jail, FOREVER);
    /* An adopted VMM is another's child, and that one reaps it. */
    (void)waitid(P_PIDFD, jail->pidfd, &ended, WEXITED | WNOHANG);
    close_fd(&jail->pidfd);
}

void jail_sweep(int dir)
{
    auto_arena struct arena arena = {0};
    struct cgroup_plan plan = {0};
    struct error ignored;
    struct jail jail;

    if (jail_find(dir, &jail, &ignored) == 0)
        jail_kill(&jail);
    if (read_cgroup_plan(dir, &arena, &plan, &ignored) == 0)
        cgroup_remove(&plan);
    (void)tree_remove(dir, VM_FOLDER, &ignored);
}

void jail_leave_and_sweep(int dir)
{
    auto_arena struct arena arena = {0};
    struct cgroup_plan plan = {0};
    struct error ignored;

    if (read_cgroup_plan(dir, &arena, &plan, &ignored) < 0 || cgroup_leave(&plan, &ignored) == 0)
        jail_sweep(dir);
}
