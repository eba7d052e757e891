/* What uses the hosts' disks, and the removal of what nothing needs. */
#pragma once

#include "protocol/node/node_calls.h"
#include "server/control/core/caller.h"

struct stored_item {
    struct node_storage_item usage;
    const char *name; /* of a sandbox, snapshot or volume that has one; else NULL */
    struct uuid node; /* empty on a lone host */
};

struct storage_summary {
    struct node_filesystem filesystem; /* in a cluster, with the sizes of all nodes added up */
    struct {
        LIST_MEMBERS(struct stored_item);
    } items; /* without those of other projects */
};

int control_storage(struct control *control, const struct caller *caller, struct arena *arena,
                    struct storage_summary *ret, struct error *err);

/* Does now what control does by itself every ten minutes. */
int control_collect(struct control *control, int64_t *ret_freed_bytes, struct error *err);
/* Drops the layers and build steps that no job holds. */
int control_clear_cache(struct control *control, int64_t *ret_freed_bytes, struct error *err);
