/* What Firecracker finds in its jail. Snapshots hold these paths and ids, so they never change. */
#pragma once

#define FIRECRACKER_PROGRAM "firecracker"
#define FIRECRACKER_KERNEL "kernel"
#define FIRECRACKER_INITRAMFS "initramfs"
#define FIRECRACKER_MEMORY "memory"
#define FIRECRACKER_STATE "state"
#define FIRECRACKER_IMAGE "image"
#define FIRECRACKER_UNDER "under"
#define FIRECRACKER_DISK "disk"
#define FIRECRACKER_MODULES "modules"
/* Followed by the slot's number. */
#define FIRECRACKER_VOLUME "volume"

/* The one folder that it can write, and so the one whose entries cannot be trusted. */
#define FIRECRACKER_RUN "run"
#define FIRECRACKER_API_SOCKET "api.sock"
#define FIRECRACKER_LINK_SOCKET "link.sock"
#define FIRECRACKER_PLACEHOLDER "placeholder"
#define FIRECRACKER_NEW_MEMORY "new-memory"
#define FIRECRACKER_NEW_STATE "new-state"

/* Changes whenever the devices that a boot sets up do. */
#define FIRECRACKER_DEVICES_VERSION 1

/* Firecracker gives no sign when it, or its guest, has made a socket. This sleeps before another
 * try at one, longer each time. *pause_us starts as 0. */
void firecracker_back_off(long *pause_us);
/* The path of the file of a drive, which is numbered as in protocol/link/guest_machine.h. */
const char *firecracker_drive_file(int drive);
