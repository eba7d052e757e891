/* A host class says what saved memory needs of a host, or what a host offers:
 *
 *   VMM/ACCEL/DEVICES/CPU[/FEATURES]
 *
 * Under KVM, CPU is the host's model, and FEATURES are words of CPU flags, in hexadecimal with a
 * dot between each two. Memory that was saved without them is judged by its model alone. */
#pragma once

#include "lib/base/memory.h"

/* The VMM's version plays no part, since a node fetches the build that the memory needs. Every node
 * can run QEMU, but one that has chosen QEMU may be unable to run Firecracker. */
bool host_class_fits(const char *needed, const char *offered);

/* Takes the next word from a list of features, and 0 once there is none. */
uint32_t host_features_next(const char **features);
