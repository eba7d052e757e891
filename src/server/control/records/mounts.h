/* Which volumes a sandbox may mount, and where. */
#pragma once

#include "server/store/store.h"

/* Checks the paths and the counts. */
int mounts_check(struct volume_mount_list mounts, struct error *err);
/* In a transaction: makes the sandbox a holder of each of its volumes. */
int mounts_hold(struct store *store, const struct sandbox_record *sandbox, struct error *err);
/* action is what the error says cannot be done. */
int mounts_refuse_writable(struct volume_mount_list mounts, const char *action, struct error *err);

/* Readers get along with each other, and a writer with nobody. */
int volume_require_free(const struct volume_record *volume, bool to_read, struct error *err);
