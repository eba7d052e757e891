#include "lib/vmm/firecracker_root.h"

#include <unistd.h>

#include "lib/base/memory.h"
#include "protocol/link/guest_machine.h"

#define FIRST_RETRY_US 200
#define LONGEST_RETRY_US 20000

static const char *const drive_files[] = {
    FIRECRACKER_IMAGE,      FIRECRACKER_DISK,       FIRECRACKER_MODULES,    FIRECRACKER_VOLUME "0",
    FIRECRACKER_VOLUME "1", FIRECRACKER_VOLUME "2", FIRECRACKER_VOLUME "3", FIRECRACKER_VOLUME "4",
    FIRECRACKER_VOLUME "5", FIRECRACKER_VOLUME "6", FIRECRACKER_VOLUME "7", FIRECRACKER_UNDER,
};
_Static_assert(COUNT_OF(drive_files) == DRIVE_UNDER + 1, "a file each");

const char *firecracker_drive_file(int drive)
{
    return drive_files[drive];
}

void firecracker_back_off(long *pause_us)
{
    if (*pause_us < LONGEST_RETRY_US)
        *pause_us += *pause_us ? *pause_us / 4 : FIRST_RETRY_US;
    (void)usleep(*pause_us);
}
