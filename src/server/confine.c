/* The list covers what berth calls, and what its libraries do: SQLite; libpq with TLS, Kerberos and
 * LDAP; libcurl and its resolver's threads; and the modules of NSS, which libc loads when it first
 * looks up a host or a user.
 *
 * Any other call fails with ENOSYS. A newer libc tries newer calls, and falls back to these when a
 * kernel does not have them, so ending the process would break berth at an upgrade of the host. */
#include "server/confine.h"

#include <linux/netlink.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/launch/syscall_filter.h"

int server_filter_calls(struct error *err)
{
    /* clang-format off */
    const struct syscall_rule rules[] = {
        ALLOW_MEMORY, ALLOW_THREADS, ALLOW_CLOCKS, ALLOW_EXIT,
        ALLOW(nanosleep), ALLOW(clock_getres), ALLOW(sched_getaffinity), ALLOW(getcpu),
        ALLOW(membarrier), ALLOW(mlock), ALLOW(mlock2), ALLOW(munlock), ALLOW(msync),
        /* A module's code is mapped from its file. No memory is both writable and executable. */
        ALLOW_IF(mmap, ARG_LACKS(2, PROT_WRITE), ARG_LACKS(3, MAP_ANONYMOUS)),

        /* Descriptors. */
        ALLOW(read), ALLOW(write), ALLOW(readv), ALLOW(writev), ALLOW(pread64), ALLOW(pwrite64),
        ALLOW(preadv), ALLOW(pwritev), ALLOW(lseek), ALLOW(close), ALLOW(dup), ALLOW(dup2),
        ALLOW(dup3), ALLOW(fcntl), ALLOW(pipe), ALLOW(pipe2), ALLOW(eventfd2), ALLOW(memfd_create),
        ALLOW(sendfile), ALLOW(splice), ALLOW(copy_file_range),
        ALLOW(poll), ALLOW(ppoll), ALLOW(select), ALLOW(pselect6), ALLOW(epoll_create1),
        ALLOW(epoll_ctl), ALLOW(epoll_wait), ALLOW(epoll_pwait),
        ALLOW_IF(ioctl, ARG_IS(1, FIONREAD)), ALLOW_IF(ioctl, ARG_IS(1, FIONBIO)),
        ALLOW_IF(ioctl, ARG_IS(1, SIOCOUTQ)), ALLOW_IF(ioctl, ARG_IS(1, SIOCGIFINDEX)),
        ALLOW_IF(ioctl, ARG_IS(1, SIOCGIFNAME)), REFUSE(ioctl, ENOTTY),

        /* Files. Its account decides which ones it can reach. */
        ALLOW(open), ALLOW(openat), ALLOW(openat2), ALLOW(stat), ALLOW(lstat), ALLOW(fstat),
        ALLOW(newfstatat), ALLOW(statx), ALLOW(statfs), ALLOW(fstatfs), ALLOW(access),
        ALLOW(faccessat), ALLOW(faccessat2), ALLOW(readlink), ALLOW(readlinkat), ALLOW(getcwd),
        ALLOW(getdents), ALLOW(getdents64), ALLOW(mkdir), ALLOW(mkdirat), ALLOW(rmdir),
        ALLOW(unlink), ALLOW(unlinkat), ALLOW(rename), ALLOW(renameat), ALLOW(renameat2),
        ALLOW(fchmod), ALLOW(fchmodat), ALLOW(utimensat), ALLOW(umask), ALLOW(flock),
        ALLOW(ftruncate), ALLOW(fallocate), ALLOW(fadvise64), ALLOW(fsync), ALLOW(fdatasync),
        ALLOW(sync_file_range), ALLOW(linkat),

        /* Sockets. The resolver binds a netlink socket, to learn the host's addresses. */
        ALLOW_IF(socket, ARG_IS(0, AF_UNIX)), ALLOW_IF(socket, ARG_IS(0, AF_INET)),
        ALLOW_IF(socket, ARG_IS(0, AF_INET6)),
        ALLOW_IF(socket, ARG_IS(0, AF_NETLINK), ARG_IS(2, NETLINK_ROUTE)),
        REFUSE(socket, EAFNOSUPPORT), ALLOW_IF(socketpair, ARG_IS(0, AF_UNIX)),
        ALLOW(accept4), ALLOW(connect), ALLOW(bind), ALLOW(shutdown), ALLOW(getsockname),
        ALLOW(getpeername), ALLOW(getsockopt), ALLOW(setsockopt), ALLOW(sendto), ALLOW(recvfrom),
        ALLOW(sendmsg), ALLOW(recvmsg), ALLOW(sendmmsg), ALLOW(recvmmsg),

        /* Signals to itself: abort() sends one, and libpq takes back a SIGPIPE that it caused. */
        ALLOW_IF(tgkill, ARG_IS(0, getpid())), ALLOW(rt_sigpending), ALLOW(rt_sigtimedwait),
        ALLOW(sigaltstack),

        /* Facts about itself and the host. */
        ALLOW(getuid), ALLOW(geteuid), ALLOW(getresuid), ALLOW(getgid), ALLOW(getegid),
        ALLOW(getresgid), ALLOW(getgroups), ALLOW(getppid), ALLOW(getrusage), ALLOW(uname),
        ALLOW(sysinfo), ALLOW(getrandom), ALLOW_IF(prlimit64, ARG_IS(0, 0)),
        ALLOW_IF(prctl, ARG_IS(0, PR_SET_NAME)), ALLOW_IF(prctl, ARG_IS(0, PR_GET_NAME)),
        ALLOW_IF(prctl, ARG_IS(0, PR_CAPBSET_READ)), REFUSE(prctl, EINVAL),
    };
    /* clang-format on */

    return syscall_filter_install(SYSCALL_FILTER(rules, ENOSYS), err);
}
