/* What every guest finds, under any VMM. Snapshots depend on these values: they never change. */
#pragma once

/* Drives, in the order in which the guest sees them: /dev/vda, /dev/vdb and so on. */
enum guest_drive {
    DRIVE_IMAGE,   /* the template's root: EROFS, read-only, shared */
    DRIVE_DISK,    /* ext4, the sandbox's own: the overlay's upper layer */
    DRIVE_MODULES, /* the content of /lib/modules/RELEASE: EROFS, read-only, shared */
    DRIVE_FIRST_VOLUME,
};

/* These drives hold a volume or a placeholder, and can change at each restore, so the guest does
 * not touch one until it mounts it. The first slots are writable and the rest read-only. */
#define GUEST_VOLUME_SLOTS 8
#define GUEST_WRITABLE_SLOTS 4

/* Only in a machine whose template has one: an image that lies under DRIVE_IMAGE, which then holds
 * an overlay's whiteouts. Templates share it. */
#define DRIVE_UNDER (DRIVE_FIRST_VOLUME + GUEST_VOLUME_SLOTS)

/* The kernel's command line says berth.link=serial or berth.link=vsock. */
#define GUEST_LINK_SERIAL_NAME "berth.link"
#define GUEST_LINK_VSOCK_PORT 1024

/* On the kernel's command line: the VMM tells the guest when a slot's drive has a new size.
 * Without it, the guest probes the drive again. */
#define GUEST_DRIVES_ARE_RESIZED "berth.drives=resized"

/* The initramfs holds the agent as /init, and modules in this folder to load in name order. */
#define GUEST_BOOT_MODULES "/modules"

/* Every guest has the same addresses, each in a network namespace of its own. */
#define GUEST_ADDRESS "169.254.77.2"
#define GUEST_GATEWAY "169.254.77.1" /* also its DNS server */
#define GUEST_PREFIX_LENGTH 30
#define GUEST_MAC "06:00:a9:fe:4d:02"
#define GUEST_GATEWAY_MAC "06:00:a9:fe:4d:01"
#define GUEST_TAP_NAME "tap0"

#define MACHINE_MOST_VCPUS 64
#define MACHINE_LEAST_MEMORY_MIB 64
#define MACHINE_MOST_MEMORY_MIB (512 * 1024)
