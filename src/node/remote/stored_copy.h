/* What a sandbox's folder knows of its copy in the bucket. */
#pragma once

#include "protocol/codec/json.h"

/* Notes that the bucket has the folder as it is now, under a parcel's key or a snapshot's path. */
void stored_copy_note(int dir, const char *key);

/* The key that was last noted, or an empty one. The caller frees it. With only_unchanged, it is
 * also empty once the sandbox has run, or has been stopped or rolled back. */
char *stored_copy_key(int dir, bool only_unchanged);

/* For an archive_source: what means something only on this host, or only during a call. */
bool stored_copy_leaves_out(const char *path);
