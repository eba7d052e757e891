/* Replaces placeholders with their secrets, in the usual places of credentials or in those that a
 * secret names. Any other placeholder is left as it is. No I/O. */
#pragma once

#include "lib/http/message.h"
#include "lib/policy/access.h"

#define HINT_SIZE 1024

struct injected {
    /* The caller sets these two. */
    struct arena *arena; /* for the names */
    const char *sandbox; /* for the hint */

    struct text_list names;        /* of the secrets used */
    const struct secret *key_pair; /* the secret that must sign the request, or NULL */
    char hint[HINT_SIZE];          /* for the log, about placeholders that were left */
};

/* where is the request, with its path as the guest sent it. EACCES says which secret may not go
 * with it, and the request is then of no more use. */
int inject_secrets(const struct access *access, struct target where, bool is_tls,
                   struct http_message *request, struct injected *ret, struct error *err);
