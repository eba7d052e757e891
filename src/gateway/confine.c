#include "gateway/confine.h"

#include <grp.h>
#include <linux/capability.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "lib/policy/name_table.h"
#include "protocol/gateway/packets.h"

/* Adding the process id gives each gateway an id that no account and no other process has. */
#define FIRST_GATEWAY_ID 0x71000000
#define NOBODY 65534

#if defined(__has_feature)
#if __has_feature(address_sanitizer) && !defined(__SANITIZE_ADDRESS__)
#define __SANITIZE_ADDRESS__ 1
#endif
#endif

/* The sanitizer's runtime makes calls of its own, and copes when they fail. */
#ifdef __SANITIZE_ADDRESS__
#define OTHER_CALLS SCMP_ACT_ERRNO(EPERM)
#define MEMORY_LIMIT RLIM_INFINITY
#else
#define OTHER_CALLS SCMP_ACT_KILL_PROCESS
/* Over half of it is for the stacks of its threads, which are barely touched. */
#define MEMORY_LIMIT GIB
#endif

static int become(uid_t id)
{
    return setresgid(id, id, id) < 0 || setresuid(id, id, id) < 0 ? -1 : 0;
}

static int leave_root(struct error *err)
{
    /* A container may map too few ids for the first choice. */
    if (setgroups(0, NULL) < 0 ||
        (become(FIRST_GATEWAY_ID + getpid()) < 0 && (errno != EINVAL || become(NOBODY) < 0)))
        return error_set(err, errno, "give up root");
    return 0;
}

static int drop_capabilities(struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capset, &header, none) < 0 ? error_set(err, errno, "drop capabilities") : 0;
}

int confine_process(struct error *err)
{
    bool has_user_namespace = fcntl(GATEWAY_FD_USER_NAMESPACE, F_GETFD) >= 0;
    struct rlimit names_size = {NAMES_FILE_LIMIT, NAMES_FILE_LIMIT};

    if ((has_user_namespace && setns(GATEWAY_FD_USER_NAMESPACE, CLONE_NEWUSER) < 0) ||
        setns(GATEWAY_FD_NET_NAMESPACE, CLONE_NEWNET) < 0)
        return error_set(err, errno, "join the sandbox's network");
    closefrom(GATEWAY_FD_NET_NAMESPACE);
    /* A root that needs no mount, holds nothing of the host's and can never be written. */
    if (chroot("/proc/self/fdinfo") < 0 || chdir("/") < 0)
        return error_set(err, errno, "leave the filesystem");
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; capability++)
        continue;
    if ((!has_user_namespace && leave_root(err) < 0) || drop_capabilities(err) < 0)
        return error_pass(err);
    /* A keeper that died before this is noticed on the control socket. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 ||
        setrlimit(RLIMIT_FSIZE, &names_size) < 0 ||
        setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_LIMIT, MEMORY_LIMIT}) < 0)
        return error_set(err, errno, "limit the gateway");
    return 0;
}

static const int plain_calls[] = {
    SCMP_SYS(accept4),
    SCMP_SYS(brk),
    SCMP_SYS(clock_gettime),
    SCMP_SYS(clock_nanosleep),
    SCMP_SYS(close),
    SCMP_SYS(exit),
    SCMP_SYS(exit_group),
    SCMP_SYS(futex),
    SCMP_SYS(getpid),
    SCMP_SYS(getrandom),
    SCMP_SYS(getsockopt),
    SCMP_SYS(gettid),
    SCMP_SYS(gettimeofday),
    SCMP_SYS(madvise),
    SCMP_SYS(mremap),
    SCMP_SYS(munmap),
    SCMP_SYS(pipe2),
    SCMP_SYS(poll),
    SCMP_SYS(ppoll),
    SCMP_SYS(read),
    SCMP_SYS(recvfrom),
    SCMP_SYS(recvmsg),
    SCMP_SYS(restart_syscall),
    SCMP_SYS(rseq),
    SCMP_SYS(rt_sigaction),
    SCMP_SYS(rt_sigprocmask),
    SCMP_SYS(rt_sigreturn),
    SCMP_SYS(sched_yield),
    SCMP_SYS(set_robust_list),
    SCMP_SYS(shutdown),
    SCMP_SYS(splice),
    SCMP_SYS(time),
    SCMP_SYS(write),
    SCMP_SYS(writev),
#ifdef __SANITIZE_ADDRESS__
    SCMP_SYS(sched_getaffinity),
    SCMP_SYS(sigaltstack),
#endif
};

#define EQUALS(argument, value) {argument, SCMP_CMP_EQ, value, 0}
#define HAS(argument, bits) {argument, SCMP_CMP_MASKED_EQ, bits, bits}
#define LACKS(argument, bits) {argument, SCMP_CMP_MASKED_EQ, bits, 0}

static const struct {
    int call;
    unsigned count;
    struct scmp_arg_cmp conditions[2];
} narrowed_calls[] = {
    {SCMP_SYS(clone), 1, {HAS(0, CLONE_THREAD)}},
    {SCMP_SYS(mmap), 1, {LACKS(2, PROT_EXEC)}},
    {SCMP_SYS(mprotect), 1, {LACKS(2, PROT_EXEC)}},
    /* Fast Open would connect a socket from the keeper, which belongs to the host's network. */
    {SCMP_SYS(sendmsg), 1, {LACKS(2, MSG_FASTOPEN)}},
    {SCMP_SYS(sendto), 1, {LACKS(3, MSG_FASTOPEN)}},
    {SCMP_SYS(setsockopt), 2, {EQUALS(1, SOL_SOCKET), EQUALS(2, SO_LINGER)}},
    {SCMP_SYS(setsockopt), 2, {EQUALS(1, IPPROTO_TCP), EQUALS(2, TCP_NOTSENT_LOWAT)}},
    {SCMP_SYS(socketpair), 2, {EQUALS(0, AF_UNIX), EQUALS(1, SOCK_SEQPACKET | SOCK_CLOEXEC)}},
};

static int add_rules(scmp_filter_ctx filter)
{
    /* Libraries try these and do without, as they do with clone3. */
    static const int spared[] = {SCMP_SYS(openat), SCMP_SYS(newfstatat), SCMP_SYS(sysinfo),
                                 SCMP_SYS(uname)};
    int result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);

    for (size_t i = 0; result == 0 && i < COUNT_OF(spared); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), spared[i], 0);
    for (size_t i = 0; result == 0 && i < COUNT_OF(plain_calls); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, plain_calls[i], 0);
    for (size_t i = 0; result == 0 && i < COUNT_OF(narrowed_calls); i++)
        result = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, narrowed_calls[i].call,
                                        narrowed_calls[i].count, narrowed_calls[i].conditions);
    return result;
}

int confine_system_calls(struct error *err)
{
    scmp_filter_ctx filter = seccomp_init(OTHER_CALLS);
    int result = filter ? add_rules(filter) : -ENOMEM;

    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    return result < 0 ? error_set(err, result, "install the gateway's seccomp filter") : 0;
}
