/* Tells whether a snapshot's large files have changed, mostly without reading them.
 *
 * The manifest has each such file's stamp: its inode and the time of its last write. The seal has
 * checksums, which decide when a stamp differs, as it does after the home was copied. */
#pragma once

#include "protocol/node/snapshot.h"

/* The file's name in a snapshot's folder. */
const char *snapshot_part_name(enum snapshot_part part);

struct file_stamp file_stamp_of(int dir, const char *path);

static inline bool file_stamp_equal(struct file_stamp a, struct file_stamp b)
{
    return a.inode == b.inode && a.written_ns == b.written_ns;
}

bool seal_exists(int folder);
/* Gives a draft the seal of the snapshot whose memory file it shares. */
int seal_inherit(int source, int draft, struct error *err);
int seal_write(int folder, const struct snapshot_stamps *stamps, struct error *err);

/* Both fail with EBADMSG if a stamped file has changed. The first reads only files whose stamps
 * differ, and the second reads all. A copy that has no seal has to be trusted. */
int seal_check(int folder, const struct snapshot_stamps *stamps, struct error *err);
int seal_check_in_full(int folder, const struct snapshot_stamps *stamps, struct error *err);
