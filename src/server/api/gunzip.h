/* gzip, undone in pieces. */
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

/* Hands on what the input expands to. Empty input is its end, and a failure if that came early. */
int gunzip_feed(struct gunzip *gunzip, struct bytes input,
                int (*take)(void *context, struct bytes piece, struct error *err), void *context,
                struct error *err);
