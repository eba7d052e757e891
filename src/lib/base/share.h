/* Keeps the users of one limited resource from locking each other out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A user may take one more unit while it holds fewer than are free. A lone user gets half of the
 * limit, the next gets half of the rest, and so on, so there is something left for a newcomer. */
static inline bool share_admits(int64_t own, int64_t total, int64_t limit)
{
    return own < limit - total;
}
