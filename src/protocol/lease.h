/* A cluster node's lease, as the node leaves it for keepers. The file exists only under berth node.
 *
 * It is overwritten in place, so that a full disk does not stop renewals: a format byte, the boot's
 * id, the lease's end in CLOCK_BOOTTIME milliseconds, and that number's complement, which shows a
 * read that overlapped a write. */
#pragma once

#include "lib/base/file.h"
#include "lib/base/uuid.h"
#include "protocol/reasons.h"

/* In the node's folder. */
#define LEASE_FILE "lease"

struct lease_file {
    int fd;
    struct uuid boot;
};

/* flags are open's. */
int lease_open(int dir, const char *path, int flags, struct lease_file *ret, struct error *err);
int lease_write(const struct lease_file *file, int64_t until_ms, struct error *err);
/* These two give 0 for anything but a whole lease of this boot. */
int64_t lease_read(const struct lease_file *file);
int64_t lease_decode(struct bytes record, const struct uuid *boot);

#define error_fenced(err)                                                                          \
    error_refuse(err, EAGAIN, REASON_FENCED,                                                       \
                 "the node's lease has run out, so its sandboxes are frozen until a server "       \
                 "reaches it again")
