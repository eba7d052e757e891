#include "gateway/confine.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "lib/base/sanitizer.h"
#include "lib/launch/privilege.h"
#include "lib/launch/syscall_filter.h"
#include "lib/policy/name_table.h"
#include "protocol/gateway/packets.h"

/* Adding the process id gives each gateway an id that no account and no other process has. */
#define FIRST_GATEWAY_ID 0x71000000
/* Over half of it is for the stacks of its threads, which are barely touched. A sanitizer reserves
 * far more. */
#define MEMORY_LIMIT (WITH_SANITIZER ? RLIM_INFINITY : (rlim_t)GIB)

int confine_process(struct error *err)
{
    bool has_user_namespace = fcntl(GATEWAY_FD_USER_NAMESPACE, F_GETFD) >= 0;
    struct rlimit names_size = {NAMES_FILE_LIMIT, NAMES_FILE_LIMIT};

    if ((has_user_namespace && setns(GATEWAY_FD_USER_NAMESPACE, CLONE_NEWUSER) < 0) ||
        setns(GATEWAY_FD_NET_NAMESPACE, CLONE_NEWNET) < 0)
        return error_set(err, errno, "join the sandbox's network");
    closefrom(GATEWAY_FD_NET_NAMESPACE);
    /* This root needs no mount, holds nothing of the host's and can never be written. */
    if (chroot("/proc/self/fdinfo") < 0 || chdir("/") < 0)
        return error_set(err, errno, "leave the filesystem");
    /* A keeper that died before this is noticed on the control socket. */
    if (privilege_drop(has_user_namespace ? SAME_ID : (uid_t)(FIRST_GATEWAY_ID + getpid()), err) <
            0 ||
        privilege_die_with_parent(err) < 0 || privilege_forbid_tracing(err) < 0)
        return error_pass(err);
    if (setrlimit(RLIMIT_FSIZE, &names_size) < 0 ||
        setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_LIMIT, MEMORY_LIMIT}) < 0)
        return error_set(err, errno, "limit the gateway");
    return 0;
}

/* A socket that the keeper has dialled belongs to the host's network, so no call here may give it
 * another peer. That rules out connect, sendmmsg, and TCP Fast Open by flag or by socket option. */
static const struct syscall_rule rules[] = {
    ALLOW(read),
    ALLOW(write),
    ALLOW(writev),
    ALLOW(splice),
    ALLOW(poll),
    ALLOW(ppoll),
    ALLOW(recvfrom),
    ALLOW(recvmsg),
    ALLOW_IF(sendmsg, ARG_LACKS(2, MSG_FASTOPEN)),
    ALLOW_IF(sendto, ARG_LACKS(3, MSG_FASTOPEN)),
    ALLOW(accept4),
    ALLOW(shutdown),
    ALLOW(close),
    ALLOW(pipe2),
    ALLOW(getsockopt),
    ALLOW_IF(setsockopt, ARG_IS(1, SOL_SOCKET), ARG_IS(2, SO_LINGER)),
    ALLOW_IF(setsockopt, ARG_IS(1, IPPROTO_TCP), ARG_IS(2, TCP_NOTSENT_LOWAT)),
    ALLOW_IF(socketpair, ARG_IS(0, AF_UNIX), ARG_IS(1, SOCK_SEQPACKET | SOCK_CLOEXEC)),
    ALLOW(getrandom),
    ALLOW_MEMORY,
    ALLOW_THREADS,
    ALLOW_CLOCKS,
    ALLOW_EXIT,
    /* Libraries try these, and carry on when they fail. */
    REFUSE(openat, EACCES),
    REFUSE(newfstatat, EACCES),
    REFUSE(sysinfo, EACCES),
    REFUSE(uname, EACCES),
#if WITH_SANITIZER
    /* The leak check would need this, but a gateway ends with _exit(). */
    REFUSE(ptrace, EPERM),
#endif
};

int confine_system_calls(struct error *err)
{
    return syscall_filter_install(SYSCALL_FILTER(rules, OTHERS_KILL), err);
}
