/* Writes the plainest EROFS: no compression, and no feature that a kernel since 5.4 lacks. Debian
 * 12's mkfs.erofs reads only a folder, whose owners and devices would take root to make.
 *
 * The image is the superblock, the files' content as it arrived, and last all else. */
#pragma once

#include "packer/tree.h"

int erofs_put(int image, struct bytes content, off_t offset, struct error *err);
/* Leaves out one of a namespace that Linux does not have, and a repeat. */
int erofs_add_attribute(struct buffer *attributes, const char *name, struct bytes value,
                        struct error *err);
/* Writes all but the files' content. The tree is then only good for freeing. */
int erofs_finish(struct tree *tree, struct error *err);
