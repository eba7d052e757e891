/* What a gateway needs to open TLS, and the dialler cannot get for it. Each call gives a file in
 * memory, which the monitor passes on unread. */
#pragma once

#include "lib/vmm/cgroup.h"

/* authority is a path from dir. berth-signer reads it, so its key is never here. If the signer
 * fails, the file has its complaint. */
int credentials_sign(int dir, const struct cgroup_entry *cgroup, const char *authority,
                     const char *host, int *ret_file, struct error *err);
/* The host's own roots, and those in the file extra, which may be NULL. */
int credentials_read_roots(const char *extra, int *ret_file, struct error *err);
