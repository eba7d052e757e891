/* Writes the plainest EROFS: no compression, and no feature that a kernel since 5.4 lacks. Debian
 * 12's mkfs.erofs will not do: it reads only a folder, and it takes root to fill one with other
 * users' files and with devices.
 *
 * An image holds the superblock, then the files' content in the order in which it arrived, and last
 * the folders and inodes. */
#pragma once

#include "packer/tree.h"

int erofs_put(int image, struct bytes content, off_t offset, struct error *err);
/* Adds an extended attribute, unless the inode has it already or Linux lacks its namespace. */
int erofs_add_attribute(struct buffer *attributes, const char *name, struct bytes value,
                        struct error *err);
/* Writes all but the files' content. The tree is then only good for freeing. */
int erofs_finish(struct tree *tree, struct error *err);
