/* Reading what a sparse file holds. */
#pragma once

#include "lib/base/bytes.h"

#define SPARSE_BLOCK (4 * KIB)
#define SPARSE_RUN_LIMIT (256 * KIB)

/* 0, or a negative errno that ends the walk. */
typedef int sparse_visitor(void *context, int64_t offset, struct bytes run);

/* Visits, in order, the runs of blocks that are not all zeros, wherever the file has its holes. A
 * run starts at a multiple of SPARSE_BLOCK, and has at most longest bytes: a multiple too. 0 or a
 * negative errno. */
int sparse_walk(int fd, size_t longest, sparse_visitor *visit, void *context);
