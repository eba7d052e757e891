/* QEMU's command line, which is the virtual machine's hardware. */
#pragma once

#include "lib/vmm/jail.h"
#include "lib/vmm/machine_files.h"

/* A VMM build records this. Other devices need another number, and the old ones must stay on offer
 * for the snapshots that have them. */
#define QEMU_DEVICES_VERSION 1

/* Paths in the jail's root, which is QEMU's working folder. */
#define QEMU_PROGRAM "usr/bin/qemu-system-x86_64"
#define QEMU_FIRMWARE "firmware"
#define QEMU_MEMORY "vm/memory"
#define QEMU_STATE_PIPE "vm/state"
#define QEMU_KERNEL "vm/kernel"
#define QEMU_INITRAMFS "vm/initramfs"

/* The emulator's cache of translated code. */
#define QEMU_CODE_CACHE_MIB 256

/* What QEMU inherits, from JAIL_FIRST_FD on. That of a file is also its fdset's number. */
enum qemu_fd {
    QEMU_FD_IMAGE,
    QEMU_FD_DISK,
    QEMU_FD_MODULES,
    QEMU_FD_CONSOLE,
    QEMU_FD_STATE,        /* the snapshot's; any file at a boot */
    QEMU_FD_MONITOR,      /* a listening socket */
    QEMU_FD_LINK,         /* a listening socket */
    QEMU_FD_UNDER,        /* any file if there is none */
    QEMU_FD_FIRST_VOLUME, /* any file for a placeholder */
    QEMU_FD_TAP = QEMU_FD_FIRST_VOLUME + GUEST_VOLUME_SLOTS,
};

/* The argument of migrate-incoming that loads QEMU_FD_STATE. */
#define QEMU_STATE_URI "file:/dev/fdset/4"
_Static_assert(QEMU_FD_STATE == 4, "QEMU_STATE_URI names this descriptor");

#define QEMU_MOST_ARGUMENTS 160

struct qemu_command {
    char *argv[QEMU_MOST_ARGUMENTS + 1];
    int count;
};

#define auto_qemu_command __attribute__((cleanup(qemu_command_free)))

/* Without boot, QEMU waits, paused, for a state to load. */
void qemu_command_build(const struct machine *machine, const struct machine_files *files, bool boot,
                        struct qemu_command *ret);
void qemu_command_free(struct qemu_command *command);
