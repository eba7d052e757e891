/* Decompresses gzip piece by piece. */
#pragma once

#include <zlib.h>

#include "lib/base/bytes.h"
#include "lib/base/error.h"

/* Starts as {0}. */
struct gunzip {
    z_stream stream;
    bool has_begun;
    bool is_whole;
};

#define auto_gunzip __attribute__((cleanup(gunzip_free)))
void gunzip_free(struct gunzip *gunzip);

/* Passes what the input expands to on to take. Empty input marks the end, which is an error if the
 * stream is not whole. */
int gunzip_feed(struct gunzip *gunzip, struct bytes input,
                int (*take)(void *context, struct bytes piece, struct error *err), void *context,
                struct error *err);
