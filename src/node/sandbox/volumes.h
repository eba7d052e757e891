/* Volumes are disks that outlive sandboxes. Control decides who may hold one.
 *
 *   volumes/UUID/disk         ext4
 *   volumes/UUID/volume.json  a struct volume_document; without it the volume is half made */
#pragma once

#include "node/state.h"
#include "protocol/node/machine.h"

/* Gives each wanted volume a slot in a new sandbox's machine, and counts the sandbox as a writer of
 * those that it may write. */
int volumes_attach(const struct node *node, const char *project, struct volume_mount_list wanted,
                   struct arena *arena, struct machine_volume_list *ret, struct error *err);

/* Refuses, with REASON_VOLUME_CHANGED, a snapshot's machine if one of its volumes has had a writer
 * since. */
int volumes_check_unchanged(const struct node *node, const struct machine *machine,
                            struct error *err);

bool machine_has_writable_volume(const struct machine *machine);
