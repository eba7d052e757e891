#pragma once

#include "lib/base/file.h"

/* Makes name a copy of from_fd, in place of any file of that name: a reflink where the filesystem
 * has them, else a copy that keeps the holes. Returns a read-write descriptor. */
int file_clone(int from_fd, int dir, const char *name, mode_t mode, struct error *err);

/* The same between two names, with mode 0600. */
int file_copy(int from_dir, const char *from, int to_dir, const char *to, struct error *err);

/* Copies what is not a hole in the first size bytes, to the same offsets. 0 or a negative errno. */
int file_lay_over(int from, int to, off_t size);
