/* The link's structured payloads: a run of (16-bit tag, 32-bit length, value). Unknown tags are
 * skipped, which is how an old agent and a new host get along. A tag may repeat, for lists, and a
 * value may itself be fields. */
#pragma once

#include "lib/base/bytes.h"

void fields_add(struct buffer *fields, uint16_t tag, struct bytes value);
void fields_add_text(struct buffer *fields, uint16_t tag, const char *text);
void fields_add_integer(struct buffer *fields, uint16_t tag, int64_t value);

/* Consumes fields up to and including the next one with this tag. False at the end, and at
 * anything malformed. */
must_check bool fields_next(struct bytes *fields, uint16_t tag, struct bytes *ret);

/* The first with this tag: a copy to free, or NULL if it is missing or holds a NUL. */
char *fields_text(struct bytes fields, uint16_t tag);
int64_t fields_integer(struct bytes fields, uint16_t tag, int64_t fallback);
