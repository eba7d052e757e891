/* A constant table rather than libseccomp, which would compile it again at every restore.
 *
 * What is not listed fails with ENOSYS. QEMU's libraries probe for calls that they can do without,
 * and which ones differs from build to build, so killing would break on upgrades. */
#include "lib/vmm/qemu_filter.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/falloc.h>
#include <linux/if_tun.h>
#include <linux/kvm.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "lib/base/memory.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define UNLESS_EQUAL_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)

#define ALLOW(call) UNLESS_EQUAL_SKIP(SYS_##call, 1), RETURN(SECCOMP_RET_ALLOW)
/* If the low half of an argument, masked, has the value. */
#define ALLOW_MASKED(call, argument, mask, value)                                                  \
    UNLESS_EQUAL_SKIP(SYS_##call, 5), LOAD(args[argument]),                                        \
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask), UNLESS_EQUAL_SKIP(value, 1),                    \
        RETURN(SECCOMP_RET_ALLOW), LOAD(nr)
#define ALLOW_WITH(call, argument, value) ALLOW_MASKED(call, argument, UINT32_MAX, value)

/* clang-format off */
static struct sock_filter rules[] = {
    LOAD(arch),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
    RETURN(SECCOMP_RET_KILL_PROCESS),
    LOAD(nr),

    /* KVM and the tap. These come first: the kernel caches only verdicts that need no argument. */
    ALLOW_MASKED(ioctl, 1, _IOC_TYPEMASK << _IOC_TYPESHIFT, KVMIO << _IOC_TYPESHIFT),
    ALLOW_WITH(ioctl, 1, TUNGETIFF), ALLOW_WITH(ioctl, 1, TUNGETFEATURES),
    ALLOW_WITH(ioctl, 1, TUNSETOFFLOAD), ALLOW_WITH(ioctl, 1, TUNSETSNDBUF),
    ALLOW_WITH(ioctl, 1, TUNGETVNETHDRSZ), ALLOW_WITH(ioctl, 1, TUNSETVNETHDRSZ),
    ALLOW_WITH(ioctl, 1, TUNSETVNETLE), ALLOW_WITH(ioctl, 1, TUNSETSTEERINGEBPF),
    ALLOW_WITH(ioctl, 1, FIONBIO),

    /* Waiting and time. */
    ALLOW(futex), ALLOW(ppoll), ALLOW(poll), ALLOW(epoll_create1), ALLOW(epoll_ctl),
    ALLOW(epoll_wait), ALLOW(epoll_pwait), ALLOW(eventfd2), ALLOW(pipe2), ALLOW(sched_yield),
    ALLOW(clock_gettime), ALLOW(clock_getres), ALLOW(gettimeofday), ALLOW(time),
    ALLOW(clock_nanosleep), ALLOW(nanosleep), ALLOW(restart_syscall),

    /* Descriptors that it has. It can make no socket. Space may be freed, but not reserved. */
    ALLOW(read), ALLOW(write), ALLOW(readv), ALLOW(writev), ALLOW(pread64), ALLOW(pwrite64),
    ALLOW(preadv), ALLOW(pwritev), ALLOW(preadv2), ALLOW(pwritev2), ALLOW(lseek),
    ALLOW(fdatasync), ALLOW(fsync), ALLOW(close), ALLOW(dup), ALLOW(fcntl),
    ALLOW_WITH(fallocate, 1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE),
    ALLOW_WITH(fallocate, 1, FALLOC_FL_ZERO_RANGE), ALLOW_WITH(fallocate, 1, 0),
    ALLOW(listen), ALLOW(accept4), ALLOW(recvmsg), ALLOW(sendmsg), ALLOW(shutdown),
    ALLOW(getsockname), ALLOW(getpeername), ALLOW(getsockopt),

    /* Its read-only root. */
    ALLOW(execve), ALLOW(openat), ALLOW(access), ALLOW(readlink), ALLOW(getcwd), ALLOW(fstat),
    ALLOW(newfstatat), ALLOW(statx), ALLOW(fstatfs), ALLOW(getdents64),

    /* Memory. */
    ALLOW(brk), ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise),
    ALLOW(msync), ALLOW(membarrier),

    /* Threads, but no processes. Its pid namespace holds nothing else to signal. */
    ALLOW_MASKED(clone, 0, CLONE_THREAD, CLONE_THREAD), ALLOW(set_tid_address),
    ALLOW(set_robust_list), ALLOW(rseq), ALLOW(arch_prctl), ALLOW(exit), ALLOW(exit_group),
    ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(rt_sigpending),
    ALLOW(rt_sigtimedwait), ALLOW(sigaltstack), ALLOW(signalfd4), ALLOW(tgkill),
    ALLOW_WITH(prctl, 0, PR_SET_NAME), ALLOW_WITH(prctl, 0, PR_SET_TIMERSLACK),

    /* Facts about itself. */
    ALLOW(getpid), ALLOW(getppid), ALLOW(gettid),
    ALLOW(getuid), ALLOW(geteuid), ALLOW(getgid), ALLOW(getegid),
    ALLOW(prlimit64), ALLOW(sched_getaffinity), ALLOW(uname), ALLOW(sysinfo), ALLOW(getrandom),

    RETURN(SECCOMP_RET_ERRNO | ENOSYS),
};
/* clang-format on */

const struct sock_fprog qemu_filter = {COUNT_OF(rules), rules};
