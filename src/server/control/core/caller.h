/* What every call to control starts from: who is asking. control.h has the rules of such calls. */
#pragma once

#include "server/store/records.h"

struct control;

#define OPERATOR_TOKEN_ID "operator"

/* The API token behind a request: the one that the request sent, or the one that fetched the token
 * which it sent. */
struct credential {
    struct uuid token;     /* its id, OPERATOR_TOKEN_ID, or empty if there is none */
    int64_t expires_at_ms; /* when the request loses its right to go on; 0 for never */
};

static inline bool credential_is_revocable(const struct credential *credential)
{
    return *credential->token.text && !text_equal(credential->token.text, OPERATOR_TOKEN_ID);
}

/* A call sees only the objects of its caller's project. It is the API's router, and not control,
 * that keeps a caller from calls which it may not make. */
struct caller {
    char project[PROJECT_SIZE];
    bool is_operator;
    bool is_read_only;
    struct uuid sandbox; /* the only one that it sees, or empty */
    struct credential credential;
};

struct list_query {
    const char *after; /* the last id of the page before, or NULL */
    /* NULL, a name, a UUID with or without its prefix, or the first 4 to 12 digits of a short id.
     */
    const char *ref;
    size_t limit;
    /* These filter sandboxes only. */
    const char *state;      /* or NULL */
    struct text_map labels; /* the metadata must have them all */
};
