/* What is not listed fails with ENOSYS. QEMU's libraries probe for calls that they can do without,
 * and which ones differs from build to build, so killing would break on upgrades. */
#include "lib/vmm/qemu_filter.h"

#include <linux/falloc.h>
#include <linux/if_tun.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* clang-format off */
static const struct syscall_rule rules[] = {
    /* KVM and the tap. These come first: the kernel caches only verdicts that need no argument. */
    ALLOW_IF(ioctl, ARG_MASKED(1, _IOC_TYPEMASK << _IOC_TYPESHIFT, KVMIO << _IOC_TYPESHIFT)),
    ALLOW_IF(ioctl, ARG_IS(1, TUNGETIFF)), ALLOW_IF(ioctl, ARG_IS(1, TUNGETFEATURES)),
    ALLOW_IF(ioctl, ARG_IS(1, TUNSETOFFLOAD)), ALLOW_IF(ioctl, ARG_IS(1, TUNSETSNDBUF)),
    ALLOW_IF(ioctl, ARG_IS(1, TUNGETVNETHDRSZ)), ALLOW_IF(ioctl, ARG_IS(1, TUNSETVNETHDRSZ)),
    ALLOW_IF(ioctl, ARG_IS(1, TUNSETVNETLE)), ALLOW_IF(ioctl, ARG_IS(1, TUNSETSTEERINGEBPF)),
    ALLOW_IF(ioctl, ARG_IS(1, FIONBIO)),

    /* Waiting and time. */
    ALLOW(futex), ALLOW(ppoll), ALLOW(poll), ALLOW(epoll_create1), ALLOW(epoll_ctl),
    ALLOW(epoll_wait), ALLOW(epoll_pwait), ALLOW(eventfd2), ALLOW(pipe2), ALLOW(sched_yield),
    ALLOW(clock_gettime), ALLOW(clock_getres), ALLOW(gettimeofday), ALLOW(time),
    ALLOW(clock_nanosleep), ALLOW(nanosleep), ALLOW(restart_syscall),

    /* Descriptors that it has. It can make no socket. Space may be freed, but not reserved. */
    ALLOW(read), ALLOW(write), ALLOW(readv), ALLOW(writev), ALLOW(pread64), ALLOW(pwrite64),
    ALLOW(preadv), ALLOW(pwritev), ALLOW(preadv2), ALLOW(pwritev2), ALLOW(lseek),
    ALLOW(fdatasync), ALLOW(fsync), ALLOW(close), ALLOW(dup), ALLOW(fcntl),
    ALLOW_IF(fallocate, ARG_IS(1, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)),
    ALLOW_IF(fallocate, ARG_IS(1, FALLOC_FL_ZERO_RANGE)), ALLOW_IF(fallocate, ARG_IS(1, 0)),
    ALLOW(listen), ALLOW(accept4), ALLOW(recvmsg), ALLOW(shutdown),
    ALLOW_IF(sendmsg, ARG_LACKS(2, MSG_FASTOPEN)),
    ALLOW(getsockname), ALLOW(getpeername), ALLOW(getsockopt),

    /* Its read-only root. */
    ALLOW(execve), ALLOW(openat), ALLOW(access), ALLOW(readlink), ALLOW(getcwd), ALLOW(fstat),
    ALLOW(newfstatat), ALLOW(statx), ALLOW(fstatfs), ALLOW(getdents64),

    /* Memory. */
    ALLOW(brk), ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(madvise),
    ALLOW(msync), ALLOW(membarrier),

    /* Threads, but no processes. Its pid namespace holds nothing else to signal. */
    ALLOW_IF(clone, ARG_HAS(0, CLONE_THREAD)), ALLOW(set_tid_address),
    ALLOW(set_robust_list), ALLOW(rseq), ALLOW(arch_prctl), ALLOW(exit), ALLOW(exit_group),
    ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rt_sigreturn), ALLOW(rt_sigpending),
    ALLOW(rt_sigtimedwait), ALLOW(sigaltstack), ALLOW(signalfd4), ALLOW(tgkill),
    ALLOW_IF(prctl, ARG_IS(0, PR_SET_NAME)), ALLOW_IF(prctl, ARG_IS(0, PR_SET_TIMERSLACK)),

    /* Facts about itself. */
    ALLOW(getpid), ALLOW(getppid), ALLOW(gettid),
    ALLOW(getuid), ALLOW(geteuid), ALLOW(getgid), ALLOW(getegid),
    ALLOW(prlimit64), ALLOW(sched_getaffinity), ALLOW(uname), ALLOW(sysinfo), ALLOW(getrandom),
};
/* clang-format on */

int qemu_filter_compile(struct syscall_program *ret, struct error *err)
{
    return syscall_filter_compile(SYSCALL_FILTER(rules, ENOSYS), ret, err);
}
