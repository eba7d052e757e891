/* Assets are the immutable files in assets/ of a node's folder: kernels, initramfs archives and
 * images. Each has mode 0444 and is named by its SHA-256. */
#pragma once

#include "lib/base/digest.h"
#include "lib/base/file.h"

/* Both make the asset durable, and leave one that is already there as it is. The second turns
 * path itself into the asset, so nothing may write to it afterwards. */
int asset_store(int node_dir, struct bytes content, char ret[DIGEST_SIZE], struct error *err);
int asset_store_file(int node_dir, int dir, const char *path, char ret[DIGEST_SIZE],
                     struct error *err);
bool asset_exists(int node_dir, const char *digest);
