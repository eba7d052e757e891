#include "node_listener/confine.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "lib/launch/syscall_filter.h"

/* Any other call fails with ENOSYS, since libc and OpenSSL try some that they can do without. */
int node_listener_filter_calls(struct error *err)
{
    /* clang-format off */
    const struct syscall_rule rules[] = {
        ALLOW_MEMORY, ALLOW_THREADS, ALLOW_CLOCKS, ALLOW_EXIT,
        ALLOW(read), ALLOW(write), ALLOW(writev), ALLOW(close), ALLOW(fcntl), ALLOW(poll),
        ALLOW(ppoll), ALLOW(accept4), ALLOW_IF(socket, ARG_IS(0, AF_UNIX)), ALLOW(connect),
        ALLOW(shutdown), ALLOW(getsockopt), ALLOW(setsockopt), ALLOW(recvfrom), ALLOW(recvmsg),
        ALLOW_IF(sendto, ARG_IS_NULL(4)), ALLOW(sendmsg), ALLOW_IF(ioctl, ARG_IS(1, SIOCOUTQ)),
        ALLOW(getrandom), ALLOW(sched_getaffinity), ALLOW_IF(tgkill, ARG_IS(0, getpid())),
        REFUSE(open, EACCES), REFUSE(openat, EACCES),
    };
    /* clang-format on */

    /* libc would read the time zone's file when the first line is logged. */
    tzset();
    return syscall_filter_install(SYSCALL_FILTER(rules, ENOSYS), err);
}
