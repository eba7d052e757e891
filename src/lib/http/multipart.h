/* Parses multipart/form-data that comes in pieces. It does no I/O. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/base/error.h"

/* Starts with the callbacks and their context set, and the rest zero. If a callback fails, the
 * parser fails with its error. */
struct multipart {
    /* filename is NULL if the part has none. */
    int (*begin)(void *context, const char *name, const char *filename, struct error *err);
    int (*take)(void *context, struct bytes piece, struct error *err);
    int (*end)(void *context, struct error *err);
    void *context;

    char *delimiter;
    struct buffer held;
    enum {
        MULTIPART_PREAMBLE,
        MULTIPART_HEAD,
        MULTIPART_CONTENT,
        MULTIPART_WHOLE
    } stage;
};

#define auto_multipart __attribute__((cleanup(multipart_free)))
void multipart_free(struct multipart *parser);

/* Malformed input is refused with REASON_BAD_REQUEST. Feeding empty input marks the end. */
int multipart_begin(struct multipart *parser, const char *content_type, struct error *err);
int multipart_feed(struct multipart *parser, struct bytes input, struct error *err);
