/* The head of a request or a response, whichever version of HTTP carried it. Starts as {0}. */
#pragma once

#include "lib/base/bytes.h"

struct http_message_field {
    char *name;
    char *value;
};

struct http_message {
    char *method; /* only a request has these three */
    char *target;
    char *authority; /* of HTTP/2; HTTP/1 has it in Host */
    int status;
    char *reason; /* of HTTP/1; may be NULL */
    struct http_message_field *fields;
    size_t count;
};

void http_message_free(struct http_message *message);
void http_message_add(struct http_message *message, struct bytes name, struct bytes value);
/* Names match in any letter case. */
const char *http_message_get(const struct http_message *message, const char *name);
size_t http_message_count(const struct http_message *message, const char *name);
void http_message_remove(struct http_message *message, const char *name);
/* Replaces every field of that name. */
void http_message_set(struct http_message *message, const char *name, const char *value);

/* Escapes all but letters, digits, "-._~" and the characters in keep. */
void percent_encode(struct bytes text, const char *keep, struct buffer *into);
