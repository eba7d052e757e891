/* Undoes a Content-Encoding: gzip, deflate, br or zstd. No I/O. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

/* What one call may give, however well the input was compressed. */
#define DECODER_OUTPUT_LIMIT (64 * MIB)

struct decoder;

/* NULL for another encoding. */
struct decoder *decoder_new(const char *encoding);
void decoder_free(struct decoder *decoder);

/* Hands the output to take, piece by piece. EBADMSG, or EFBIG past the limit. */
typedef void decoder_sink(void *context, struct bytes piece);
int decoder_feed(struct decoder *decoder, struct bytes input, decoder_sink *take, void *context,
                 struct error *err);
/* Whether the input so far was whole. */
bool decoder_is_at_end(const struct decoder *decoder);
