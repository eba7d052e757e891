/* Watches typed bytes for the sequence that leaves a terminal's command running. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

#define DEFAULT_DETACH_KEYS "ctrl-p,ctrl-q"

struct detach_keys {
    uint8_t keys[8];
    size_t count;
    size_t held; /* how many of the keys were just typed, and not yet passed on */
};

/* Reads "none", or keys separated by commas, each a character or ctrl-CHARACTER. */
int detach_keys_parse(const char *text, struct detach_keys *ret, struct error *err);
/* Appends to out what is not part of the sequence. Returns true once the whole sequence was
 * typed. */
bool detach_keys_filter(struct detach_keys *keys, struct bytes typed, struct buffer *out);
/* Passes on the keys that were held back, when the rest of the sequence has not come. */
void detach_keys_release(struct detach_keys *keys, struct buffer *out);
