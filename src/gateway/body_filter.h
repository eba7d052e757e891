/* Masks secrets in a response's body, and changes as little else as it can. No I/O.
 *
 * A compressed body of known length may be a stored file, whose exact bytes matter. If it is small,
 * it is held until it is known to have no secret. If it is large, it is passed on while it is
 * decoded, and cut off at a secret. A compressed body of unknown length is passed on decoded. */
#pragma once

#include "gateway/decoder.h"
#include "gateway/framing.h"
#include "lib/http/message.h"

#define HELD_BODY_LIMIT MIB

enum body_mode {
    BODY_PLAIN,
    BODY_FRAMED,
    BODY_DECODED,
    BODY_HELD,
    BODY_WATCHED,
};

struct body_filter {
    enum body_mode mode;
    struct http_message *head;
    struct masker masker;
    struct framing framing;
    struct decoder *decoder;
    struct buffer held;
    size_t decoded; /* of the latest input */
    struct buffer *out;
};

/* The filter may change the head, and with BODY_HELD it may do so until the body ends. The body
 * goes to out. */
void body_filter_begin(struct body_filter *filter, const struct needles *needles,
                       struct http_message *head, struct buffer *out);
int body_filter_feed(struct body_filter *filter, struct bytes input, struct error *err);
int body_filter_end(struct body_filter *filter, struct error *err);
/* Takes {0} too. */
void body_filter_free(struct body_filter *filter);
