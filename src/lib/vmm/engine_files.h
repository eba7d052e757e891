/* A VMM's files, copied out of the host's installation so that snapshots survive its upgrades.
 *
 *   engines/NAME/root/         the jail's root; NAME is the VMM's and a hash of this content
 *   engines/NAME/sources.json  see protocol/vmm/engine_sources.h
 *
 * The stamps of the sources make it cheap to see that the installation has not changed. */
#pragma once

#include "protocol/vmm/vmm_build.h"

#define ENGINES_FOLDER "engines"
/* The folder, within a copy, that becomes the jail's root. */
#define ENGINE_ROOT "root"

/* A root's content maps each path in it to the path of a file on the host. A source of "" makes an
 * empty file, and a path that ends in "/" a folder. Those two are for mounting on. */

/* Adds a dynamically linked program's loader and libraries. */
int engine_files_add_libraries(struct arena *arena, struct text_map *content, const char *program,
                               struct error *err);
/* The same from the loader's listing. */
int engine_files_add_listed(struct arena *arena, struct text_map *content, const char *listing,
                            struct error *err);

/* A text that changes whenever the file does, or NULL if there is no file. The caller frees it. */
char *engine_files_stamp(int dir, const char *path);

/* recipe is a word for the VMM and for the way its content is chosen, such as "qemu1". Both calls
 * set only the build's files and version. */

/* Finds the copy of this program that is still current. */
bool engine_files_find(int node_dir, const char *recipe, const char *program,
                       struct vmm_build *ret);
int engine_files_store(int node_dir, const char *recipe, const char *version,
                       struct text_map content, struct vmm_build *ret, struct error *err);
