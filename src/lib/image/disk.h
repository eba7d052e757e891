/* The writable disks of sandboxes and volumes. */
#pragma once

#include "protocol/images/size.h"

/* Makes an empty, sparse ext4 disk that takes little room and is quick to copy. owner is the user
 * and the group of its top folder. */
int disk_format(int dir, const char *name, int64_t size_mib, int owner, struct error *err);
