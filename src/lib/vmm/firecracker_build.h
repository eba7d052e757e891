/* Choosing, checking and keeping Firecracker binaries. All of this needs a host with KVM. */
#pragma once

#include "protocol/vmm/vmm_build.h"

#define FIRECRACKER_INSTALLED "firecracker.json"

/* Checks a binary and copies it into the node's folder. One that berth cannot use is refused with
 * REASON_NO_FIRECRACKER. */
int firecracker_examine(int node_dir, const char *program, bool allow_unfiltered,
                        struct firecracker_binary *ret, struct error *err);
int firecracker_find_on_path(int node_dir, bool allow_unfiltered, struct firecracker_binary *ret,
                             struct error *err);
/* Reads FIRECRACKER_INSTALLED, with no check. ENOENT if none is installed. */
int firecracker_read_installed(int node_dir, struct firecracker_binary *ret, struct error *err);
/* The installed binary, or else the one on PATH. */
int firecracker_find(int node_dir, bool allow_unfiltered, struct firecracker_binary *ret,
                     struct error *err);

int firecracker_build_of(const struct firecracker_binary *binary, struct vmm_build *ret,
                         struct error *err);
/* The build of what firecracker_find gives, unless that was set aside. */
int firecracker_choose_build(int node_dir, bool allow_unfiltered, struct vmm_build *ret,
                             struct error *err);

/* Installs a binary that has passed its trial. */
int firecracker_accept(int node_dir, const struct firecracker_binary *binary, struct error *err);
/* Keeps a binary that has failed its trial from use, by a file in firecracker-failed/ that says
 * why. files is that member of the binary or of its build. */
int firecracker_set_aside(int node_dir, const char *files, const char *why, struct error *err);
int firecracker_forget_failure(int node_dir, const char *files, struct error *err);

/* As vmm_installation_stamp. */
char *firecracker_stamp(int node_dir);

/* Takes the output of --version. The caller frees the version. */
int firecracker_check_version(const char *banner, char **ret, struct error *err);

/* Whether the binary holds a seccomp filter that forbids something, for each kind of thread. Debug
 * and glibc builds hold filters that allow everything, and look the same from outside. */
bool firecracker_has_filters(struct bytes binary);
