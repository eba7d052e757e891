/* How users of one limited resource are kept from locking each other out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* One may have another while it holds fewer than are free. Alone it gets half of the limit, the
 * next gets half of the rest, and so on, so there is something left for a newcomer. */
static inline bool share_admits(int64_t own, int64_t total, int64_t limit)
{
    return own < limit - total;
}
