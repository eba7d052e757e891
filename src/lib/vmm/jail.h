/* The jail that every VMM runs in. docs/security.md lists what it does and why. */
#pragma once

#include <linux/filter.h>

#include "lib/base/namespaces.h"
#include "lib/vmm/cgroup.h"

/* As root, a VMM's user and group are this plus its pid. No distribution hands out these ids. */
#define JAIL_ID_BASE 0x70000000
/* The folder, within a VM's own, for the jail's records and the driver's files. */
#define VM_FOLDER "vm"

#define JAIL_FIRST_FD 3
#define JAIL_MOST_FDS 16

/* A file or folder of the host, mounted on an entry that the root already has. */
struct jail_mount {
    const char *source; /* relative to the VM's folder */
    const char *target; /* relative to the root */
    bool writable;      /* the VMM's user becomes its owner, so it must be this VM's alone */
};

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
    bool open_tap;                   /* as the descriptor after those; else the VMM opens it */
    const struct sock_fprog *filter; /* NULL for a VMM that installs its own */
    struct cgroup_limits limits;
    int64_t largest_file;
    bool ends_with_thread; /* in place of outliving the caller */
};

struct jail {
    pid_t pid;
    int pidfd; /* readable once the process has exited */
};

/* Returns once the program runs. It outlives the caller, which may have threads. Whatever the
 * result, and at whatever instant the caller dies, jail_sweep removes all that this made. */
int jail_start(const struct jail_plan *plan, struct jail *ret, struct error *err);

/* The process that jail_start left in dir; ESRCH if it is gone. */
int jail_find(int dir, struct jail *ret, struct error *err);
int jail_namespaces(const struct jail *jail, struct namespaces *ret, struct error *err);
bool jail_has_exited(const struct jail *jail, int timeout_ms);
/* False for an adopted process, whose exit status only its parent can see. */
bool jail_exited_cleanly(const struct jail *jail);
/* Opens an entry of the process's folder in /proc for reading. */
int jail_open_proc(const struct jail *jail, const char *name, struct error *err);

/* Kills the process, if there is one, and waits for it. */
void jail_kill(struct jail *jail);
/* The same for the process recorded in dir; then removes its cgroup and VM_FOLDER. */
void jail_sweep(int dir);
