/* Volumes are disks that outlive sandboxes. A volume has one writer or any number of readers, and
 * each such sandbox holds it from the sandbox's create to its delete. Calls that give an operation
 * do its work before they return, unless the node is away. The volume's id is ret->volume. */
#pragma once

#include "protocol/api/limits.h"
#include "server/control/core/idempotency.h"

/* name may be NULL. If the operation fails, there is no volume. */
int control_create_volume(struct control *control, const struct caller *caller, const char *name,
                          int64_t size_mib, const struct idempotency *idempotency,
                          struct operation_record *ret, struct error *err);
int control_delete_volume(struct control *control, const struct caller *caller, const char *id,
                          const struct idempotency *idempotency, struct operation_record *ret,
                          struct error *err);

int control_get_volume(struct control *control, const struct caller *caller, const char *id,
                       struct volume_record *ret, struct error *err);

/* Newest first. */
int control_list_volumes(struct control *control, const struct caller *caller,
                         const struct list_query *query, struct volume_page *ret,
                         struct error *err);
