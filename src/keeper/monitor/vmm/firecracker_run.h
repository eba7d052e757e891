/* Reaching what Firecracker made in its writable folder. It could have planted a link or a pipe
 * under any name, so each entry is checked for its type and never followed. dir is the VM's. */
#pragma once

#include "lib/base/file.h"
#include "lib/vmm/firecracker_root.h"
#include "lib/vmm/jail.h"

#define FIRECRACKER_RUN_FOLDER VM_FOLDER "/" FIRECRACKER_RUN

/* Both return a descriptor. */
int firecracker_run_connect(int dir, const char *name, struct error *err);
int firecracker_run_open(int dir, const char *name, int access, struct error *err);

void firecracker_run_remove(int dir, const char *name);
