/* A request with a key takes effect once, however often and however concurrently it is repeated.
 * Wherever a call takes a struct idempotency, NULL means that the request has no key. A request
 * that is refused does not use up its key. */
#pragma once

#include "server/control/core/caller.h"

struct idempotency {
    const char *scope; /* the method and the route's pattern */
    const char *key;
    struct bytes request; /* the target and the body in a canonical form; only a hash is kept */
};

typedef int (*once_action)(void *context, struct error *err);

/* For calls that make no row, such as file writes. It runs the action, which fills the struct of
 * result, unless that has succeeded under this key in the last ten minutes. In that case it decodes
 * the first result into the struct. A concurrent repeat waits for the first request. */
int control_once(struct control *control, const struct caller *caller,
                 const struct idempotency *idempotency, once_action action, void *context,
                 struct arena *arena, struct message result, struct error *err);
