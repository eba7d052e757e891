/* What a sandbox's folder knows of its copy in the bucket. */
#pragma once

#include "lib/base/arena.h"

/* Notes that the bucket has the folder as it is now, under a bundle's key or a snapshot's path. */
void stored_copy_note(int dir, const char *key);

/* The key that was last noted, or "". With only_unchanged, it is also "" once the sandbox has run,
 * or has been stopped or rolled back. */
const char *stored_copy_key(int dir, bool only_unchanged, struct arena *arena);

/* The filter of an upload. It drops files that matter only on this host, or only during a call. */
bool stored_copy_leaves_out(const char *path);
