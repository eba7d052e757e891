/* node.stage fills STAGED_FOLDER with a copy of the node's folder in which every VM is suspended.
 *
 * The copy shows the node as it was at one moment, and yet other work goes on meanwhile. For that,
 * whoever is about to change something that the backup has not copied yet copies it first. */
#pragma once

#include "node/sandbox/sandbox.h"

/* Call this before changing a sandbox that you hold. A failure fails the backup, not the caller. */
void staging_save_sandbox(struct sandbox *sandbox);
/* The same before a delete, which waits only so long for a sandbox that another call holds. */
void staging_save_before_delete(const struct node *node, const struct uuid *id, int patience_ms);

/* Waits for other changes to the volume or snapshot at this path in the node's folder, and saves it
 * for a backup. Returns its folder, which is locked until it is closed. */
int folder_lock_for_change(const struct node *node, const char *path, struct error *err);

/* Removes what a backup that was cut off has left. */
void staging_clear(const struct node *node);
