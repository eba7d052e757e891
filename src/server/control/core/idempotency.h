/* A request with a key takes effect once, however often and however concurrently it is repeated.
 * Wherever a call takes a struct idempotency, NULL means that the request has no key. A request
 * that is refused does not use up its key. */
#pragma once

#include "server/control/control.h"

struct idempotency {
    const char *scope; /* the method and the route's pattern */
    const char *key;
    struct bytes request; /* the target and the body in a canonical form; only a hash is kept */
};

/* Sets *ret to an object, which is what a repeat gets. */
typedef int (*once_action)(void *context, json_t **ret, struct error *err);

/* For calls that make no row, such as file writes: runs the action, unless it has succeeded under
 * this key in the last ten minutes. A concurrent repeat waits for the first. */
int control_once(struct control *control, const struct caller *caller,
                 const struct idempotency *idempotency, once_action action, void *context,
                 json_t **ret, struct error *err);
