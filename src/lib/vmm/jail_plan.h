/* What a VMM's jail holds. */
#pragma once

#include "lib/base/namespaces.h"
#include "lib/vmm/cgroup.h"

#define JAIL_FIRST_FD 3
#define JAIL_MOST_FDS 16

/* A file or folder of the host, mounted on an entry that the root already has. */
struct jail_mount {
    const char *source; /* relative to the VM's folder */
    const char *target; /* relative to the root */
    bool writable;      /* the VMM's user becomes its owner, so it must be this VM's alone */
};

struct syscall_program;

struct jail_plan {
    int dir;
    const char *root;        /* relative to dir; mounted read-only */
    const char *const *argv; /* argv[0] is the program's path in the root */
    struct namespaces namespaces;
    const struct jail_mount *mounts; /* ends with a NULL source */
    const char *const *devices;      /* such as "/dev/kvm", up to a NULL; the root needs "dev" */
    int output;                      /* becomes stdout and stderr */
    const int *fds;                  /* become JAIL_FIRST_FD and up */
    int fd_count;
    bool open_tap;                        /* as the descriptor after those; else the VMM opens it */
    const struct syscall_program *filter; /* NULL for a VMM that installs its own */
    const struct cgroup_entry *cgroup;
    int most_threads;
    int64_t largest_file;
    bool ends_with_thread; /* in place of outliving the caller */
};
