/* Seccomp allow-lists. A program lists its system calls in a constant table:
 *
 *     static const struct syscall_rule rules[] = {
 *         ALLOW_MEMORY, ALLOW_EXIT, ALLOW(read), ALLOW(write),
 *         ALLOW_IF(socketpair, ARG_IS(0, AF_UNIX)),
 *         REFUSE(openat, EACCES),
 *     };
 *     syscall_filter_install(SYSCALL_FILTER(rules, OTHERS_KILL), err);
 *
 * The first rule that matches a call decides. A table turns into BPF in one pass, with no library
 * and no allocation, so a program that starts with every sandbox can afford it. */
#pragma once

#include <linux/filter.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "lib/base/error.h"
#include "lib/base/memory.h"

#define SYSCALL_CONDITION_LIMIT 3

/* It holds if the argument's bits under the mask have the value. */
struct syscall_condition {
    unsigned argument; /* counted from 0 */
    uint64_t mask, value;
};

/* For an int, whose upper half the kernel ignores. */
#define ARG_IS(argument, value) {argument, UINT32_MAX, (uint32_t)(value)}
#define ARG_IS_NULL(argument) {argument, UINT64_MAX, 0}
#define ARG_HAS(argument, bits) {argument, bits, bits}
#define ARG_LACKS(argument, bits) {argument, bits, 0}
#define ARG_MASKED(argument, mask, value) {argument, mask, value}

struct syscall_rule {
    int call;
    int refusal; /* the errno with which the call fails, or 0 to allow it */
    struct syscall_condition conditions[SYSCALL_CONDITION_LIMIT]; /* all must hold */
};

#define ALLOW(call) {SYS_##call}
#define ALLOW_IF(call, ...)                                                                        \
    {                                                                                              \
        SYS_##call, 0,                                                                             \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define REFUSE(call, code) {SYS_##call, code}
#define REFUSE_IF(call, code, ...)                                                                 \
    {                                                                                              \
        SYS_##call, code,                                                                          \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

/* What malloc needs. No memory can be made executable. */
#define ALLOW_MEMORY                                                                               \
    ALLOW(brk), ALLOW(munmap), ALLOW(mremap), ALLOW(madvise),                                      \
        ALLOW_IF(mmap, ARG_LACKS(2, PROT_EXEC)), ALLOW_IF(mprotect, ARG_LACKS(2, PROT_EXEC))
/* Threads, but no processes. A filter cannot see clone3's flags, so libc is sent back to clone. */
#define ALLOW_THREADS                                                                              \
    ALLOW(futex), ALLOW_IF(clone, ARG_HAS(0, CLONE_THREAD)), REFUSE(clone3, ENOSYS), ALLOW(rseq),  \
        ALLOW(set_robust_list), ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(sched_yield),    \
        ALLOW(getpid), ALLOW(gettid)
/* Reading a clock is a system call on a host whose clock source has no fast path. */
#define ALLOW_CLOCKS                                                                               \
    ALLOW(clock_gettime), ALLOW(gettimeofday), ALLOW(time), ALLOW(clock_nanosleep),                \
        ALLOW(restart_syscall)
#define ALLOW_EXIT ALLOW(exit), ALLOW(exit_group), ALLOW(rt_sigreturn)

/* In place of an errno, for the calls that no rule matches. */
#define OTHERS_KILL 0

struct syscall_filter {
    const struct syscall_rule *rules;
    size_t count;
    int others; /* the errno with which other calls fail, or OTHERS_KILL */
};

#define SYSCALL_FILTER(rules, others) ((struct syscall_filter){rules, COUNT_OF(rules), others})

/* Binds every thread of this process and all that it starts, for good, and sets no_new_privs.
 *
 * A build with a sanitizer also allows what the sanitizer's runtime needs, which opens no file and
 * no socket, and there OTHERS_KILL fails with EPERM instead. The leak check reads /proc when the
 * process exits, so a program that cannot open files must end with _exit(). */
must_check int syscall_filter_install(struct syscall_filter filter, struct error *err);

struct syscall_program {
    unsigned short length;
    struct sock_filter code[BPF_MAXINSNS];
};

/* The filter's BPF with nothing added, for a child that installs it just before it executes
 * another project's program. */
must_check int syscall_filter_compile(struct syscall_filter filter, struct syscall_program *ret,
                                      struct error *err);
