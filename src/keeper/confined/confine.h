/* How the worker and the dialler lock themselves in, before they read a byte that is not the
 * monitor's. docs/security.md lists what each may still do. */
#pragma once

#include <fcntl.h>
#include <sys/socket.h>

#include "lib/base/text_list.h"
#include "lib/launch/syscall_filter.h"

/* clang-format off */
/* What both need. The list lets them make only plain files and folders, so root can read, copy and
 * remove what they wrote without meeting a link or a pipe. They can signal no process, which is why
 * fcntl has no F_SETOWN, and MSG_FASTOPEN would connect a socket. */
#define ALLOW_CONFINED_BASICS                                                                      \
    ALLOW(read), ALLOW(write), ALLOW(readv), ALLOW(writev), ALLOW(poll), ALLOW(ppoll),             \
    ALLOW(close), ALLOW(recvmsg), ALLOW(recvfrom), ALLOW(shutdown), ALLOW(eventfd2),               \
    ALLOW_IF(sendto, ARG_LACKS(3, MSG_FASTOPEN), ARG_IS_NULL(4)),                                  \
    ALLOW_THREADS, ALLOW_MEMORY, ALLOW_CLOCKS, ALLOW_EXIT, ALLOW(getrandom), ALLOW(sysinfo),       \
    ALLOW(sched_getaffinity),                                                                      \
    ALLOW_IF(fcntl, ARG_IS(1, F_GETFL)), ALLOW_IF(fcntl, ARG_IS(1, F_GETFD)),                      \
    ALLOW_IF(fcntl, ARG_IS(1, F_SETFL), ARG_LACKS(2, O_ASYNC)),                                    \
    ALLOW_IF(fcntl, ARG_IS(1, F_SETFD)), ALLOW_IF(fcntl, ARG_IS(1, F_DUPFD_CLOEXEC)),              \
    ALLOW(openat), ALLOW(fstat), ALLOW(newfstatat), ALLOW(statx), ALLOW(getdents64), ALLOW(lseek), \
    ALLOW(pread64), ALLOW(pwrite64), ALLOW(pwritev), ALLOW(ftruncate), ALLOW(fsync),               \
    ALLOW(fdatasync), ALLOW(mkdirat), ALLOW(renameat), ALLOW(unlinkat)
/* clang-format on */

struct confinement {
    uid_t id_base;
    const char *own_folder;  /* in the working folder, which is the sandbox's */
    struct text_list shared; /* absolute paths that it may read */
    struct syscall_filter filter;
};

/* Call it before any thread starts. Returns a descriptor of the new root, which stands in for the
 * sandbox's folder and has only own_folder of it. */
int confine(const struct confinement *confinement, struct error *err);
