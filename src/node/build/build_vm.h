/* A build VM runs one stage of a build. It is a spare VM that lives for as long as the connection
 * that opened it, so a build that is cut off leaves nothing behind. */
#pragma once

#include "node/state.h"

/* Opens the folder of a build VM, and refuses any other spare VM. */
int build_vm_folder(const struct node *node, const struct uuid *id, struct error *err);
