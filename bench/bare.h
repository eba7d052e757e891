/* What bare.c asks of each VMM. Any failure ends the program. */
#pragma once

#include "lib/vmm/machine_files.h"
#include "protocol/link/link.h"

#define TIMEOUT_MS 600000

struct bare_vmm {
    const char *name;
    /* Off the clock, in the tap's namespace, with the disk in the working folder. */
    void (*prepare)(const char *base, const struct machine *machine);
    /* Starts the VMM and lets the guest run. Gives the pipe to its agent. */
    int (*restore)(void);
    /* The VMM's own snapshot, with all of the memory. */
    void (*save_all)(void);
    /* These stand around a copy of the changed pages. */
    void (*pause_and_save_state)(const char *path);
    void (*resume)(void);
    /* A new pipe, where a save cuts the old one; or NULL. */
    int (*reopen_link)(void);
};

extern const struct bare_vmm bare_firecracker, bare_qemu;
extern struct error last_error;
extern pid_t vmm_pid;

/* Gives the result, unless it is negative. */
int must(int result, const char *what);
/* The caller frees these. */
char *asset_path(const char *base, const struct digest *asset);
char *engine_path(const char *base, const struct machine *machine, const char *name);
