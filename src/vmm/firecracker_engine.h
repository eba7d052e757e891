/* Choosing, checking and keeping Firecracker binaries. All of this needs a host with KVM. */
#pragma once

#include "base/json.h"

/* Checks the binary, copies it among the node's engines, and makes it the one that new VMs use.
 * Earlier ones stay for their snapshots. The choice is the node's firecracker.json:
 * {format, files, version, filtered}. */
int firecracker_install(int node_dir, const char *program, bool allow_unfiltered,
                        struct error *err);

/* The installed binary, else the one on PATH. With neither, ENOPKG and the reason
 * "no_firecracker". */
int firecracker_engine(int node_dir, bool allow_unfiltered, json_t **ret, struct error *err);

/* Takes the output of --version. The caller frees the version. */
int firecracker_check_version(const char *banner, char **ret, struct error *err);

/* Whether the binary holds a seccomp filter that forbids something, for each kind of thread. Debug
 * and glibc builds hold filters that allow everything, and look the same from outside. */
bool firecracker_has_filters(struct bytes binary);
