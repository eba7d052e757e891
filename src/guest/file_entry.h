/* Encodes a file's status for the link. */
#pragma once

#include <sys/stat.h>

#include "lib/base/bytes.h"

/* Appends a FILE_ENTRY. target is NULL unless the file is a symlink. */
void file_entry_add(struct buffer *fields, const char *path, const struct stat *status,
                    const char *target, bool is_detailed);
