#include "lib/base/sparse.h"

#include <errno.h>
#include <unistd.h>

static bool is_zero(const uint8_t *block, size_t size)
{
    return !block[0] && !memcmp(block, block + 1, size - 1);
}

int sparse_walk(int fd, size_t longest, sparse_visitor *visit, void *context)
{
    auto_free uint8_t *chunk = alloc_zeroed(SPARSE_RUN_LIMIT);

    for (off_t start = 0; (start = lseek(fd, start, SEEK_DATA)) >= 0; start += SPARSE_RUN_LIMIT) {
        start -= start % SPARSE_BLOCK;
        ssize_t count = pread(fd, chunk, SPARSE_RUN_LIMIT, start);
        if (count < 0)
            return -errno;
        for (size_t at = 0; at < (size_t)count;) {
            size_t end = at;

            while (end < (size_t)count && end - at < longest &&
                   !is_zero(chunk + end, min_size(SPARSE_BLOCK, count - end)))
                end = min_size(end + SPARSE_BLOCK, count);
            int result =
                end > at ? visit(context, start + (off_t)at, bytes_of(chunk + at, end - at)) : 0;
            if (result < 0)
                return result;
            at = end > at ? end : at + SPARSE_BLOCK;
        }
    }
    return errno == ENXIO ? 0 : -errno;
}
