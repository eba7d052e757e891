#include "lib/netns/namespace_child.h"

#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#include "lib/base/memory.h"
#include "lib/base/sanitizer.h"

#define STACK_SIZE (128 * KIB)

/* ThreadSanitizer treats every clone as a fork, and so wrecks its own state in a child that shares
 * the memory. It does not intercept glibc's other name for the function. */
#if WITH_THREAD_SANITIZER
int __clone(int (*run)(void *), void *stack, int flags, void *argument, ...);
#define clone __clone
#endif

struct namespace_child {
    const char *(*run)(void *);
    void *argument;
    const char *failure;
    int code;
};

static int run_child(void *argument)
{
    struct namespace_child *namespace_child = argument;

    namespace_child->failure = namespace_child->run(namespace_child->argument);
    namespace_child->code = errno;
    return 0;
}

int namespace_child_run(const char *(*run)(void *), void *argument, int clone_flags,
                        struct error *err)
{
    struct namespace_child namespace_child = {run, argument,
                                              "finish setting up the sandbox's network", EINTR};
    auto_free char *stack = alloc_resize(NULL, STACK_SIZE, 1);
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    /* With no exit signal, the child is hidden from anyone else's wait(). */
    pid_t child = clone(run_child, stack + STACK_SIZE,
                        CLONE_VM | CLONE_VFORK | CLONE_FILES | clone_flags, &namespace_child);
    int failure = errno;
    if (child > 0)
        (void)waitpid(child, NULL, __WALL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (child < 0 && (clone_flags & CLONE_NEWUSER))
        return error_set(err, failure,
                         "create a user namespace (allow them for this user, or run as root)");
    if (child < 0)
        return error_set(err, failure, "%s the sandbox's network namespace",
                         clone_flags ? "create" : "enter");
    return namespace_child.failure
               ? error_set(err, namespace_child.code, "%s", namespace_child.failure)
               : 0;
}
