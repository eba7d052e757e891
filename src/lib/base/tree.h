/* Copies of whole folders. */
#pragma once

#include <stdbool.h>

#include "lib/base/error.h"

/* Copies a file or a folder with its modes and times; anything else is refused. It leaves out
 * whatever vanishes meanwhile. A read-only file never changes, so it is linked, as every file is
 * with links_all. Folders that nest more than 128 deep are refused with ELOOP. */
int tree_copy(int from_dir, const char *from, int to_dir, const char *to, bool links_all,
              struct error *err);
