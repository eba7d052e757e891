/* The reasons of errors: the words that programs act on. reasons.def lists them. An error holds its
 * reason as text, so one from a newer berth passes through. This needs libc alone. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/memory.h"

#define REASON(id, word, ...) __attribute__((unused)) static const char REASON_##id[] = word;
#include "protocol/reasons.def"
#undef REASON

enum reason_flag {
    RETRYABLE = 1,      /* the same request may succeed later */
    GUEST_MAY_GIVE = 2, /* the host acts on reasons, so it takes no other from a guest */
};

struct reason {
    const char *word;
    int http_status; /* or 0 */
    const char *api_code;
    unsigned flags;
};

/* NULL if the word is not in the table. */
const struct reason *reason_find(const char *word);

static inline bool error_is(const struct error *err, const char *reason)
{
    return text_equal(err->reason, reason);
}

static inline void error_set_reason(struct error *err, const char *reason)
{
    text_set(err->reason, sizeof(err->reason), reason);
}
