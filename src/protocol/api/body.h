/* The JSON that a client sends, and how it is read into a struct.
 *
 * The schema that encodes a body is also its reader. Its fields are checked in their order, the
 * first fault wins, and a null counts as missing. A wrong type or a missing member is
 * REASON_WRONG_SHAPE, and a broken limit is REASON_BAD_VALUE. The text of both starts with the
 * field's name. Unlike message_decode, reading leaves missing text NULL. */
#pragma once

#include "protocol/api/limits.h"
#include "protocol/codec/codec.h"
#include "protocol/reasons.h"

#define DIGITS "0123456789"
#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz" DIGITS

#define bad_value(err, field, format, ...)                                                         \
    error_refuse(err, EINVAL, REASON_BAD_VALUE, "%s " format, field, ##__VA_ARGS__)
#define wrong_shape(err, field, expected)                                                          \
    error_refuse(err, EINVAL, REASON_WRONG_SHAPE, "%s must be %s", field, expected)

/* {0} is no body at all, which has no members and misses none. */
struct client_body {
    struct json_t *tree; /* only protocol/ looks into it */
};

#define auto_client_body __attribute__((cleanup(client_body_free)))

/* The text must be an object. A byte order mark is allowed. */
int client_body_parse(struct bytes text, struct client_body *ret, struct error *err);
/* The body {}. */
struct client_body client_body_empty(void);
void client_body_free(struct client_body *body);

/* The struct borrows nothing from the body. After a failure it is of no use. */
int client_body_read(struct client_body body, struct arena *arena, struct message ret,
                     struct error *err);
/* Parses and reads in one step. */
int client_text_read(struct bytes text, struct arena *arena, struct message ret, struct error *err);

/* Appends the form that idempotency receipts hash: compact, with sorted keys. */
void client_body_append_canonical(struct client_body body, struct buffer *into);
