/* The head of a request or a response, whichever version of HTTP carried it. Starts as {0}. */
#pragma once

#include "lib/base/bytes.h"

struct field {
    char *name;
    char *value;
};

struct message {
    char *method; /* these three of a request */
    char *target;
    char *authority; /* of HTTP/2; HTTP/1 has it in Host */
    int status;
    char *reason; /* of HTTP/1; may be NULL */
    struct field *fields;
    size_t count;
};

void message_free(struct message *message);
void message_add(struct message *message, struct bytes name, struct bytes value);
/* Names match in any letter case. */
const char *message_get(const struct message *message, const char *name);
size_t message_count(const struct message *message, const char *name);
void message_remove(struct message *message, const char *name);
/* In place of all of that name. */
void message_set(struct message *message, const char *name, const char *value);

/* Escapes all but letters, digits, "-._~" and the characters in keep. */
void percent_encode(struct bytes text, const char *keep, struct buffer *into);
