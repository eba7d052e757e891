/* Starts another program with exactly the descriptors that it is meant to have. The caller's memory
 * is not copied and its descriptors are not touched, so a large process with threads may use it. */
#pragma once

#include <sys/types.h>

#include "lib/base/memory.h"

/* In place of a descriptor: the child has that number closed, or open on /dev/null. */
#define SPAWN_CLOSED (-1)
#define SPAWN_NULL (-2)

#define SPAWN_NO_ENVIRONMENT ((const char *const[]){NULL})
/* Fills in the two members for descriptors, as in {..., SPAWN_FDS(SPAWN_NULL, log, log)}. */
#define SPAWN_FDS(...)                                                                             \
    .fds = (const int[]){__VA_ARGS__}, .fd_count = COUNT_OF(((const int[]){__VA_ARGS__}))

struct spawn_plan {
    const char *program; /* a path; PATH is not searched */
    const char *const *argv;
    const char *const *environment; /* NULL for the caller's */
    const int *fds;                 /* fds[n] becomes the child's n, and all others are closed */
    size_t fd_count;
    const int *dir; /* the child's working folder, or NULL for the caller's */
    bool detached;  /* in a session of its own, and ignoring no signal */
};

/* Returns the child's pid, or a negative errno. The child blocks no signal. Unless it is detached,
 * it ignores the signals that the caller ignores, except SIGPIPE. */
must_check pid_t spawn_program(const struct spawn_plan *plan);

/* Waits until a child has ended. Returns its wait status, or a negative errno. */
int spawn_wait(pid_t child);
