/* Choosing, checking and keeping Firecracker binaries. All of this needs a host with KVM. */
#pragma once

#include "protocol/codec/json.h"

/* A build is {format, files, version, filtered, on_path?}: a binary that was checked, and copied
 * among the node's engines. The node's firecracker.json is the installed one. Earlier ones stay for
 * their snapshots.
 *
 * A binary that berth cannot use is refused with the reason "no_firecracker". */
int firecracker_examine(int node_dir, const char *program, bool allow_unfiltered, json_t **ret,
                        struct error *err);

int firecracker_find_on_path(int node_dir, bool allow_unfiltered, json_t **ret, struct error *err);
/* The installed build, else that of the binary on PATH. */
int firecracker_find(int node_dir, bool allow_unfiltered, json_t **ret, struct error *err);

int firecracker_engine_of(const json_t *build, json_t **ret, struct error *err);
/* The engine of what firecracker_find gives, unless that was set aside. */
int firecracker_engine(int node_dir, bool allow_unfiltered, json_t **ret, struct error *err);

/* After a trial. The first installs the build. The second keeps it from use,
 * by a file in firecracker-failed/ that says why, and the third undoes that. Those two also take
 * the build's engine. */
int firecracker_accept(int node_dir, const json_t *build, struct error *err);
int firecracker_set_aside(int node_dir, const json_t *build, const char *why, struct error *err);
int firecracker_forget_failure(int node_dir, const json_t *build, struct error *err);

/* As vmm_installation_stamp. */
char *firecracker_stamp(int node_dir);

/* Takes the output of --version. The caller frees the version. */
int firecracker_check_version(const char *banner, char **ret, struct error *err);

/* Whether the binary holds a seccomp filter that forbids something, for each kind of thread. Debug
 * and glibc builds hold filters that allow everything, and look the same from outside. */
bool firecracker_has_filters(struct bytes binary);
