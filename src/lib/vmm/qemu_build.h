#pragma once

#include "protocol/vmm/vmm_build.h"

/* The build of the installed QEMU, whose files are copied into the node's folder if need be. */
int qemu_choose_build(int node_dir, bool kvm, struct vmm_build *ret, struct error *err);

/* Takes the version from the output of --version, and refuses one that is too old. */
int qemu_check_version(const char *banner, char **ret, struct error *err);
