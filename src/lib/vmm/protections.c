#include "lib/vmm/protections.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/vmm/jail.h"
#include "lib/vmm/jail_steps.h"
#include "lib/vmm/qemu_filter.h"

#define USER_NAMESPACE_ADVICE "run berth as root, or let this user create user namespaces"

/* A trial runs in a child and returns as the jail's steps do. */
typedef const char *trial_function(const void *argument);

/* As a keeper without root does before the jail's own steps. */
static const char *gain_namespace_rights(void)
{
    return geteuid() != 0 && unshare(CLONE_NEWUSER) < 0 ? "create a user namespace" : NULL;
}

static const char *try_namespaces(const void *unused)
{
    const char *failed = gain_namespace_rights();

    if (failed)
        return failed;
    if (unshare(CLONE_NEWNET | CLONE_NEWPID) < 0)
        return "create namespaces";
    return jail_enter_namespaces(open("/", O_PATH | O_CLOEXEC));
}

static const char *try_root(const void *unused)
{
    /* Any folder with no mount beneath it will do. */
    const struct jail_plan plan = {.root = "usr/sbin"};
    const char *failed = try_namespaces(NULL);

    if (failed || (failed = jail_enter_root(&plan, JAIL_ID_BASE)))
        return failed;
    errno = EEXIST;
    return access("/proc", F_OK) == 0 ? "hide the host's files" : NULL;
}

static const char *try_no_privileges(const void *unused)
{
    const char *failed = gain_namespace_rights();

    return failed ? failed : jail_drop_privileges(JAIL_ID_BASE + getpid());
}

static const char *try_own_user(const void *unused)
{
    const char *failed = try_no_privileges(NULL);

    if (failed)
        return failed;
    errno = EPERM;
    return getuid() < JAIL_ID_BASE ? "become another user" : NULL;
}

static const char *try_seccomp(const void *unused)
{
    struct syscall_program filter;
    struct error err;

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return "give up new privileges";

    const char *failed = qemu_filter_compile(&filter, &err) < 0 ? "compile the seccomp filter"
                                                                : jail_install_filter(&filter);
    if (failed || socket(AF_UNIX, SOCK_STREAM, 0) < 0)
        return failed;
    errno = ENOTSUP;
    return "forbid a system call";
}

static const char *try_joining(const void *entry)
{
    return cgroup_join(entry) < 0 ? "join a cgroup" : NULL;
}

static int run_trial(trial_function *trial, const void *argument, int cgroup, struct error *err)
{
    struct jail_failure failure;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "create a pipe");
    auto_fd int reader = ends[0];
    auto_fd int writer = ends[1];

    pid_t child = jail_clone(0, cgroup);
    if (child < 0)
        return error_set(err, errno, "start a process");
    if (child == 0)
        jail_report_and_exit(writer, trial(argument));
    close_fd(&writer);
    int got = io_read_exactly(reader, &failure, sizeof(failure), FOREVER);
    (void)waitpid(child, NULL, 0);
    if (got < 0)
        return error_say(err, ECHILD, "the trial was killed");
    return *failure.step ? error_set(err, failure.code, "%s", failure.step) : 0;
}

static void report(struct arena *arena, struct protection_list *list, const char *name,
                   const char *meaning, const struct error *failure, const char *mend)
{
    LIST_ADD(arena, list,
             {name, !failure, failure ? arena_text(arena, failure->text) : meaning, mend});
}

static void report_cgroups(struct arena *arena, struct protection_list *list)
{
    static const char *const names[CONTROLLER_COUNT][2] = {
        {"memory_limit", "a cgroup caps each VMM's memory"},
        {"cpu_limit", "a cgroup caps each VMM's CPU time"},
        {"thread_limit", "a cgroup caps each VMM's threads"},
    };
    const struct cgroup_limits limits = {.memory_bytes = GIB, .cpu_percent = 100, .threads = 8};
    auto_sandbox_cgroup struct sandbox_cgroup cgroup = SANDBOX_CGROUP_NONE;
    const struct cgroup_entry *entry = &cgroup.parts[CGROUP_VMM];
    struct error err;

    bool prepared = vmm_prepare_host(&err) == 0;
    struct cgroup_plan plan = cgroup_plan_new(arena);
    bool joined = prepared && cgroup_create(&plan, &limits, 0, &cgroup, &err) == 0 &&
                  run_trial(try_joining, entry, entry->unified, &err) == 0;
    cgroup_remove(&plan);
    if (joined)
        (void)error_say(&err, EACCES, "berth may not use this cgroup controller");
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        report(arena, list, names[i][0], names[i][1], joined && cgroup.limited[i] ? NULL : &err,
               prepared ? "run berth as root, or in a cgroup v2 that is delegated to it"
                        : vmm_cgroup_advice());
}

struct protection_list vmm_try_protections(struct arena *arena)
{
    static const struct {
        const char *name;
        trial_function *trial;
        const char *meaning;
        const char *mend;
    } trials[] = {
        {"own_user", try_own_user, "each VMM runs as a user of its own",
         "run berth as the host's root, or else VMMs share its user"},
        {"namespaces", try_namespaces, "each VMM has its own mounts, pids, IPC, name and network",
         USER_NAMESPACE_ADVICE},
        {"empty_root", try_root, "a VMM sees only its own files, in a read-only root",
         USER_NAMESPACE_ADVICE},
        {"no_capabilities", try_no_privileges, "a VMM has no capability and can gain none",
         USER_NAMESPACE_ADVICE},
        {"seccomp", try_seccomp, "a VMM can make only the system calls on a list",
         "use a kernel with CONFIG_SECCOMP_FILTER"},
    };
    struct protection_list list = {0};

    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        struct error err;
        bool failed = run_trial(trials[i].trial, NULL, -1, &err) < 0;
        report(arena, &list, trials[i].name, trials[i].meaning, failed ? &err : NULL,
               trials[i].mend);
    }
    report_cgroups(arena, &list);
    return list;
}
