/* Finds the boot snapshots, assets and VMM builds in a node's folder that nothing needs. */
#pragma once

#include "lib/base/hash_map.h"
#include "protocol/node/machine.h"

/* Adds the names of what a machine needs to a set. */
void garbage_spare_machine(const struct machine *machine, struct hash_map *needed);

/* needed starts with the names of what a new VM would use, and gains what the stored documents
 * name. The result is paths in the node's folder. A document that cannot be read may need anything,
 * so then this fails and finds nothing. */
int garbage_find(int node_dir, struct hash_map *needed, struct arena *arena, struct text_list *ret,
                 struct error *err);
