/* Replaces secrets in a stream with as many stars, however the stream is cut. No I/O. */
#pragma once

#include "lib/base/bytes.h"

/* What to look for. Starts as {0}. */
struct needles {
    struct buffer *list;
    size_t count;
    size_t longest;
    uint8_t starts[(1 << 16) / 8]; /* a bit for the first two bytes of each */
};

/* Adds the value as it is, percent-encoded, escaped for JSON, and in base64 at any offset. */
void needles_add(struct needles *needles, const char *value);
void needles_free(struct needles *needles);

/* Starts as {needles}. */
struct masker {
    const struct needles *needles;
    struct buffer held; /* what might be the start of some secret */
    size_t covered;     /* how much of that an earlier needle has reached into */
    bool found;
};

/* Appends all that can be judged, or with flush all there is. */
void masker_feed(struct masker *masker, struct bytes input, bool flush, struct buffer *out);
void masker_free(struct masker *masker);

void mask_text(const struct needles *needles, char *text);
