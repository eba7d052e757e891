#include "lib/base/spawning.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_passed(const struct spawn_plan *plan, int fd)
{
    for (size_t i = 0; i < plan->fd_count; i++) {
        if (plan->fds[i] == fd)
            return true;
    }
    return false;
}

/* Returns 0 or a positive errno, as the functions of spawn.h do. */
static int place_fd(posix_spawn_file_actions_t *actions, int source, int number)
{
    if (source == SPAWN_NULL)
        return posix_spawn_file_actions_addopen(actions, number, "/dev/null", O_RDWR, 0);
    /* A standard stream that the caller lacks is passed on as it is. */
    if (source < 0 || (source == number && source <= STDERR_FILENO && fcntl(source, F_GETFD) < 0))
        return posix_spawn_file_actions_addclose(actions, number);
    return posix_spawn_file_actions_adddup2(actions, source, number);
}

/* The numbers are filled from 0 up. A source with a lower number than its target would be
 * overwritten before its turn, so the child first copies it to a spare number. */
static int arrange_fds(posix_spawn_file_actions_t *actions, const struct spawn_plan *plan)
{
    int count = (int)plan->fd_count, spare = count, failure = 0;
    auto_free int *sources = alloc_resize(NULL, plan->fd_count + 1, sizeof(int));

    for (int i = 0; !failure && i < count; i++) {
        sources[i] = plan->fds[i];
        if (sources[i] < 0 || sources[i] >= i)
            continue;
        while (is_passed(plan, spare))
            spare++;
        failure = posix_spawn_file_actions_adddup2(actions, sources[i], spare);
        sources[i] = spare++;
    }
    for (int i = 0; !failure && i < count; i++)
        failure = place_fd(actions, sources[i], i);
    return failure ? failure : posix_spawn_file_actions_addclosefrom_np(actions, count);
}

static void set_attributes(posix_spawnattr_t *attributes, bool detached)
{
    sigset_t signals;

    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    if (detached)
        sigfillset(&signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(attributes, &signals);
    posix_spawnattr_setflags(attributes, (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                 (detached ? POSIX_SPAWN_SETSID : 0)));
}

pid_t spawn_program(const struct spawn_plan *plan)
{
    char *const *environment = plan->environment ? (char *const *)plan->environment : environ;
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t child = -1;
    int failure = 0;

    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    set_attributes(&attributes, plan->detached);
    if (plan->dir && *plan->dir != AT_FDCWD)
        failure = posix_spawn_file_actions_addfchdir_np(&actions, *plan->dir);
    if (!failure)
        failure = arrange_fds(&actions, plan);
    if (!failure)
        failure = posix_spawn(&child, plan->program, &actions, &attributes,
                              (char *const *)plan->argv, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure ? -failure : child;
}

int spawn_wait(pid_t child)
{
    int status;

    while (waitpid(child, &status, 0) < 0) {
        if (errno != EINTR)
            return -errno;
    }
    return status;
}
