/* Converts a workspace of format 1.
 *
 * That format had first.json, and after a pull SANDBOX.json. Each is a struct inventory_record,
 * which lists every path as it was then. These files stay, so a conversion that is cut short can be
 * made again. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/uuid.h"

#define WORKSPACE_RECORD "workspace.json"

/* Writes the syncs, and then WORKSPACE_RECORD. dir is the workspace's folder. */
int workspace_migrate(int dir, struct uuid id, struct error *err);
