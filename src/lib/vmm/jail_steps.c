#include "lib/vmm/jail_steps.h"

#include <linux/capability.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/launch/syscall_filter.h"
#include "protocol/link/guest_machine.h"

#define MOST_OPEN_FILES 1024
#define HOST_NAME "vmm"

/* The sanitizers' hooks in _exit expect the parent's threads and an open system. */
void jail_exit(int status)
{
    for (;;)
        syscall(SYS_exit_group, status);
}

void jail_report_and_exit(int parent, const char *step)
{
    struct jail_failure failure = {.code = errno};

    text_set(failure.step, sizeof(failure.step), step ? step : "");
    (void)!write(parent, &failure, sizeof(failure));
    jail_exit(1);
}

pid_t jail_clone(uint64_t flags, int cgroup)
{
    struct clone_args arguments = {
        .flags = flags | (cgroup >= 0 ? CLONE_INTO_CGROUP : 0),
        .exit_signal = flags & CLONE_PARENT ? 0 : SIGCHLD,
        .cgroup = cgroup >= 0 ? cgroup : 0,
    };

    return (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
}

/* A process with threads cannot join a user namespace, so a go-between does, and gives the caller
 * its child. */
static pid_t fork_in_user_namespace(int user, int cgroup)
{
    int ends[2];
    pid_t result = -ECHILD;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    auto_fd int reader = ends[0];
    auto_fd int writer = ends[1];

    pid_t between = jail_clone(0, -1);
    if (between < 0)
        return -1;
    if (between == 0) {
        pid_t child =
            setns(user, CLONE_NEWUSER) < 0 ? -1 : jail_clone(CLONE_NEWPID | CLONE_PARENT, cgroup);
        if (child == 0)
            return 0;
        result = child < 0 ? -errno : child;
        _exit(write(writer, &result, sizeof(result)) < 0);
    }
    close_fd(&writer);
    int got = io_read_exactly(reader, &result, sizeof(result), FOREVER);
    while (waitpid(between, NULL, 0) < 0 && errno == EINTR)
        continue;
    if (got == 0 && result > 0)
        return result;
    errno = -result;
    return -1;
}

pid_t jail_fork(int user, int cgroup)
{
    return user < 0 ? jail_clone(CLONE_NEWPID, cgroup) : fork_in_user_namespace(user, cgroup);
}

/* In a chroot, "/" is no mount, so it can be neither made private nor pivoted away from. Joining
 * one's own mount namespace leads to its true root. */
static int leave_chroot(void)
{
    auto_fd int here = open(".", O_PATH | O_CLOEXEC);
    auto_fd int self = (int)syscall(SYS_pidfd_open, syscall(SYS_getpid), 0);

    return here < 0 || self < 0 || setns(self, CLONE_NEWNS) < 0 ? -1 : fchdir(here);
}

static int make_mounts_private(void)
{
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL);
}

const char *jail_make_mounts_private(void)
{
    if (make_mounts_private() < 0 &&
        (errno != EINVAL || leave_chroot() < 0 || make_mounts_private() < 0))
        return "make mounts private";
    return NULL;
}

const char *jail_enter_namespaces(int dir)
{
    /* Only the working folder is carried into the new mount namespace: a descriptor from the old
     * one cannot be the source of a mount. */
    if (fchdir(dir) < 0)
        return "enter the VM's folder";
    if (unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
        return "create namespaces";

    const char *failed = jail_make_mounts_private();
    if (failed)
        return failed;
    if (sethostname(HOST_NAME, strlen(HOST_NAME)) < 0 || setsid() < 0)
        return "leave the host's name and session";
    return NULL;
}

const char *jail_open_tap(int *ret)
{
    struct ifreq request = {.ifr_name = GUEST_TAP_NAME,
                            .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};

    *ret = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (*ret < 0)
        return "open /dev/net/tun";
    return ioctl(*ret, TUNSETIFF, &request) < 0 ? "attach to the tap" : NULL;
}

/* EINVAL says that this user namespace has no such id; the VMM then keeps berth's. */
const char *jail_hand_over_tap(uid_t id)
{
    auto_fd int tap = -1;
    const char *failed = jail_open_tap(&tap);

    if (!failed && ioctl(tap, TUNSETOWNER, id) < 0 &&
        (errno != EINVAL || ioctl(tap, TUNSETOWNER, geteuid()) < 0))
        return "give the tap to the VMM's user";
    return failed;
}

static int restrict_mount(int tree, uint64_t attributes)
{
    struct mount_attr change = {.attr_set = attributes | MOUNT_ATTR_NOSUID};

    return mount_setattr(tree, "", AT_EMPTY_PATH, &change, sizeof(change));
}

/* Returns a descriptor of the new mount. */
static int bind_path(const char *source, int target_dir, const char *target, uint64_t attributes)
{
    auto_fd int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    if (tree < 0 || restrict_mount(tree, attributes) < 0 ||
        move_mount(tree, "", target_dir, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return -1;
    return take_fd(&tree);
}

/* EINVAL says that this user namespace has no such id; the VMM then keeps berth's. */
static int hand_over(int dir, const char *path, uid_t id)
{
    return fchownat(dir, path, id, id, AT_EMPTY_PATH) < 0 && errno != EINVAL ? -1 : 0;
}

static int add_mount(int root, const struct jail_mount *wanted, uid_t id)
{
    uint64_t attributes =
        MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC | (wanted->writable ? 0 : MOUNT_ATTR_RDONLY);
    auto_fd int tree = bind_path(wanted->source, root, wanted->target, attributes);

    return tree < 0 ? -1 : wanted->writable ? hand_over(tree, "", id) : 0;
}

/* Root makes a node for the VMM's user. Anyone else passes on the host's, with their own access. */
static int add_device(int dev, const char *path, uid_t id)
{
    const char *name = path + strlen("/dev/");
    struct stat status;

    if (stat(path, &status) < 0)
        return -1;
    if (text_starts_with(name, "net/") && mkdirat(dev, "net", 0755) < 0 && errno != EEXIST)
        return -1;
    if (mknodat(dev, name, S_IFCHR | 0600, status.st_rdev) == 0)
        return hand_over(dev, name, id);
    if (errno != EPERM || mknodat(dev, name, S_IFREG | 0600, 0) < 0)
        return -1;

    auto_fd int tree = bind_path(path, dev, name, MOUNT_ATTR_NOEXEC);
    return tree < 0 ? -1 : 0;
}

static int add_devices(const char *const *devices, uid_t id)
{
    if (mount("dev", "dev", "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=0755,size=4k") < 0)
        return -1;

    auto_fd int dev = open("dev", O_PATH | O_CLOEXEC);
    for (; *devices; devices++) {
        if (add_device(dev, *devices, id) < 0)
            return -1;
    }
    return restrict_mount(dev, MOUNT_ATTR_RDONLY);
}

static int switch_root(void)
{
    if (syscall(SYS_pivot_root, ".", ".") == 0)
        return umount2(".", MNT_DETACH);
    /* A host that runs from its initramfs cannot pivot. Its root is covered instead. */
    if (errno != EINVAL || mount(".", "/", NULL, MS_MOVE, NULL) < 0)
        return -1;
    return chroot(".");
}

const char *jail_switch_root(void)
{
    return switch_root() < 0 || chdir("/") < 0 ? "change the root" : NULL;
}

const char *jail_enter_root(const struct jail_plan *plan, uid_t id)
{
    auto_fd int root =
        bind_path(plan->root, AT_FDCWD, plan->root, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV);
    if (root < 0)
        return "mount the engine's files";

    umask(022);
    for (const struct jail_mount *each = plan->mounts; each && each->source; each++) {
        if (add_mount(root, each, id) < 0)
            return "mount the VM's files";
    }
    if (fchdir(root) < 0 || (plan->devices && add_devices(plan->devices, id) < 0))
        return "create device nodes";
    return jail_switch_root();
}

static int lower_limit(int resource, rlim_t most)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit) < 0)
        return -1;
    limit.rlim_cur = limit.rlim_max = limit.rlim_max < most ? limit.rlim_max : most;
    return setrlimit(resource, &limit);
}

const char *jail_limit_resources(const struct jail_plan *plan)
{
    if (lower_limit(RLIMIT_NOFILE, MOST_OPEN_FILES) < 0 || lower_limit(RLIMIT_CORE, 0) < 0 ||
        lower_limit(RLIMIT_MEMLOCK, 0) < 0 || lower_limit(RLIMIT_FSIZE, plan->largest_file) < 0 ||
        lower_limit(RLIMIT_NPROC, plan->most_threads) < 0)
        return "set resource limits";
    return NULL;
}

/* System calls, since libc's versions would signal threads that exist only in the parent. */
static int become_user(uid_t id)
{
    if (syscall(SYS_setresgid, id, id, id) < 0)
        return errno == EINVAL ? 0 : -1;
    if (syscall(SYS_setgroups, 0, NULL) < 0)
        return -1;
    return (int)syscall(SYS_setresuid, id, id, id);
}

const char *jail_drop_privileges(uid_t id)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};

    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    if (errno != EINVAL)
        return "empty the capability bounding set";
    if (become_user(id) < 0)
        return "become the VM's user";
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return "drop capabilities";
    return NULL;
}

const char *jail_install_filter(const struct syscall_program *filter)
{
    struct sock_fprog code = {filter->length, (struct sock_filter *)filter->code};

    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &code) < 0
               ? "install the seccomp filter"
               : NULL;
}
