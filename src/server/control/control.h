/* Control: what every API dialect translates onto. It records intent in the store, acts through
 * the node, and keeps the two in step. Everything here is thread-safe. Ids are bare lower-case
 * UUIDs (from uuid_parse), and arguments are borrowed. A result goes into the caller's arena, or
 * into a record that has one of its own. docs/architecture.md says how the folders here are
 * layered.
 *
 * Errors, from a call or as an operation's failure. Dialects go by the reason:
 *
 *   unauthorized           EACCES     a wrong or expired token
 *   sandbox_not_found, operation_not_found, session_not_found, snapshot_not_found, volume_not_found
 *                          ENOENT     also for a deleted one and another project's
 *   template_not_found     ENOENT     from a create, at once
 *   template_release_not_found        an unknown tag or digest: as the create's failure
 *   bad_size               EINVAL     outside the limits in docs/limits.md
 *   bad_value              EINVAL     the text starts with the field's name
 *   name_taken             EEXIST     of a snapshot in its sandbox, or of a volume
 *   over_quota             EDQUOT     a limit that waiting does not lift
 *   volume_in_use          EBUSY      a sandbox has it mounted in a way that rules this out
 *   writable_volume        EBUSY      no snapshot, fork or rollback while one is mounted
 *   snapshot_mismatch      EINVAL     another template, size or volumes; a failed precondition
 *   snapshot_failed        EBADMSG    it was never taken; a failed precondition
 *   idempotency_conflict   EEXIST     the key was used for another request
 *   session_ended          ESTALE     a repeated command whose session is over
 *   sandbox_not_running    EBUSY      control_state_of gives the state
 *   wrong_state            EBUSY      the action does not apply in this state
 *   canceled               ECANCELED  a delete overtook the operation
 *   not_ready              EAGAIN     the sandbox, snapshot or volume is still being made
 *   no_capacity            EAGAIN     too many VMs, or too little memory
 *   too_many               EAGAIN     a limit on operations, processes, streams or diffs
 *   node_unavailable, store_unavailable, bucket_unavailable, fenced
 *                          EAGAIN
 *   node_lost              EBUSY      only a node that was given up has the sandbox
 *   disconnected           ECONNRESET
 *   shutting_down          ESHUTDOWN
 *   host_disk_full         ENOSPC     nothing was recorded; deleting still works
 *
 * The node's other reasons (docs/protocols.md) pass through. No reason means an internal fault. */
#pragma once

#include "lib/config/config.h"
#include "server/control/core/caller.h"
#include "server/control/resources/server_info.h"

struct node_connector;

/* With a connector, which it then owns, control is a replica of a cluster: it opens the database
 * that the settings name, and reaches the nodes through the connector. With NULL it serves a lone
 * host: it opens berth.db in control_dir and follows the node at node.sock in socket_dir, which
 * need not be up yet. It copies what it needs, the descriptors included. */
int control_open(int control_dir, int socket_dir, const char *operator_token,
                 const struct config *config, struct node_connector *node_connector,
                 struct control **ret, struct error *err);
/* No call may be in progress. Unfinished operations go on at the next open. control may be
 * NULL. */
void control_close(struct control *control);

/* Refuses new work, empties the pool and suspends every live sandbox. The caller then exits. If a
 * sandbox cannot be suspended, this fails with its name, and work is accepted again. With
 * wakes_later, the next server wakes those that were running. A replica of a cluster suspends
 * nothing. */
int control_shutdown(struct control *control, bool wakes_later, struct error *err);
