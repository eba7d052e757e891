/* Disks that outlive sandboxes. Control decides who may hold one.
 *
 *   volumes/UUID/disk         ext4
 *   volumes/UUID/volume.json  {format, writers, replayed}; without it the volume is half made
 *
 * writers counts the sandboxes that ever had it writable, and replayed is that count when its
 * journal was last replayed. A machine's "volumes" are [{volume, slot, file, mount, read_only,
 * writers}]: a guest caches what it reads, so its memory fits only a volume with the same count. */
#pragma once

#include "node/state.h"

/* Adds "volumes" to a new sandbox's machine. wanted is as in sandbox.create, and may be NULL. */
int volumes_attach(const struct node *node, const char *project, const json_t *wanted,
                   json_t *machine, struct error *err);

/* Refuses, with the reason "volume_changed", a snapshot's machine whose volumes are not as they
 * were. */
int volumes_check_unchanged(const struct node *node, const json_t *machine, struct error *err);

bool machine_has_writable_volume(const json_t *machine);
