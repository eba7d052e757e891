#pragma once

#include "lib/base/error.h"

/* berth setup --btrfs SIZE: moves node/ into a new btrfs image of that size, or grows the image. */
int setup_btrfs(int home, const char *size, struct error *err);
