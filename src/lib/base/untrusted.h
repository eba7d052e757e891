/* Reads below a folder that a less privileged process writes, and may change at any moment. No step
 * of a path follows a link, and nothing waits on a FIFO. Paths are relative, and are the caller's
 * own: they have no "..".
 *
 * Whatever is not what was asked for is EBADMSG: a link, a file in place of a folder or the
 * reverse, a special file, or a file over the limit. */
#pragma once

#include "lib/base/file.h"

/* These two return a descriptor, for reading. */
int untrusted_open_folder(int dir, const char *path, struct error *err);
int untrusted_open_file(int dir, const char *path, int64_t size_limit, struct error *err);

int untrusted_read_file(int dir, const char *path, int64_t size_limit, struct buffer *into,
                        struct error *err);
