/* Orphans: what a cluster's nodes or its bucket hold, and its database does not name. They come of
 * a database that is older than the cluster, or of a lost node that returns with work of its own.
 * They stay until the operator restores or deletes them, or their sandbox is deleted.
 *
 * An orphan is {id, kind, created_at_ms, node?, keys, size_bytes?, sandbox?, project?, name?}. kind
 * is
 *
 *   sandbox, snapshot, volume   one of that id, which the database does not know
 *   state                       a suspended or stopped state of the sandbox, other than its present
 *
 * node has it, and keys are its parcels in the bucket. project and name are those of a sandbox that
 * the database knows. */
#pragma once

#include "server/control/control.h"

/* Newest first. In direct mode there are none. */
int control_list_orphans(struct control *control, json_t **ret, struct error *err);
/* The reason for a miss is "orphan_not_found". A state whose sandbox is an orphan itself also has
 * is_on_a_node_too. */
int control_find_orphan(struct control *control, const char *id, json_t **ret, struct error *err);
int control_delete_orphan(struct control *control, const char *id, struct error *err);

/* Makes a state its sandbox's present one, and the present one an orphan. What the database does
 * not know gets a row: a volume in the caller's project, and the others in their own. */
int control_restore_orphan(struct control *control, const struct caller *caller, const char *id,
                           struct error *err);
