/* A VMM's files, copied out of the host's installation so that snapshots survive its upgrades.
 *
 *   engines/NAME/root/         the jail's root; NAME is the VMM's and a hash of this content
 *   engines/NAME/sources.json  {format, recipe, version, sources: [{path, stamp}]}
 *
 * The stamps of the sources make it cheap to see that the installation has not changed. */
#pragma once

#include "protocol/codec/json.h"

/* A root's content is an object from a path in it to the path of a file on the host; "" makes an
 * empty file, and a path in the root that ends in "/" a folder. Those two are for mounting on. */

/* Adds a dynamically linked program's loader and libraries. */
int engine_files_add_libraries(json_t *content, const char *program, struct error *err);
/* The same from the loader's listing. */
int engine_files_add_listed(json_t *content, const char *listing, struct error *err);

/* A text that changes whenever the file does, or NULL if there is no file. The caller frees it. */
char *engine_files_stamp(int dir, const char *path);

/* recipe is a word for the VMM and for the way its content is chosen, such as "qemu1". Both calls
 * give {files, version}. */

/* The copy of this program that is still current, or NULL. */
json_t *engine_files_find(int node_dir, const char *recipe, const char *program);
int engine_files_store(int node_dir, const char *recipe, const char *version, json_t *content,
                       json_t **ret, struct error *err);
