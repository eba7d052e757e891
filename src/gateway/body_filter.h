/* Keeps secrets out of a response's body, and changes nothing else that it need not. No I/O.
 *
 * A compressed body of known length may be a stored file, whose bytes count. A small one is held
 * until it is known to be clean; a large one passes while it is read, and is cut at a secret. One
 * of unknown length goes on decoded. */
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

/* It may change the head, up to the end if the mode is BODY_HELD. The body goes to out. */
void body_filter_begin(struct body_filter *filter, const struct needles *needles,
                       struct http_message *head, struct buffer *out);
int body_filter_feed(struct body_filter *filter, struct bytes input, struct error *err);
int body_filter_end(struct body_filter *filter, struct error *err);
/* Takes {0} too. */
void body_filter_free(struct body_filter *filter);
