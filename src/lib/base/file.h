/* Files and folders, always relative to a folder's descriptor, so a home's path can be any length.
 */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/error.h"
#include "lib/base/io.h"

enum durability {
    SURVIVES_CRASH,     /* of a process */
    SURVIVES_POWER_CUT, /* synced before the call returns */
};

int file_read(int dir, const char *path, size_t limit, struct buffer *into, struct error *err);
/* Readers see the old content or the new, never a part. */
int file_replace(int dir, const char *path, struct bytes content, mode_t mode,
                 enum durability durability, struct error *err);
/* Writes the text to an existing file in one call, as /proc and cgroups require. */
int file_poke(int dir, const char *path, const char *text, struct error *err);
/* Works on folders too. */
int file_sync(int dir, const char *path, struct error *err);
bool file_exists(int dir, const char *path);

/* These two return a descriptor. folder_make creates what is missing of the path. */
int folder_open(int dir, const char *path, struct error *err);
int folder_make(int dir, const char *path, mode_t mode, struct error *err);

/* Removes a file or a folder of any depth, never through a link. A missing path is no error. */
int tree_remove(int dir, const char *path, struct error *err);

#define auto_dir __attribute__((cleanup(folder_list_end)))

/* NULL, with errno set, if the folder does not open. */
DIR *folder_list(int dir, const char *path);
/* The next name other than "." and "..", or NULL. A NULL listing is empty. */
const char *folder_next(DIR *listing);
void folder_list_end(DIR **listing);
