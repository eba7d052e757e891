/* A permit lists the rights that a request in progress depends on, so that the request can be ended
 * when one of them is taken away. */
#pragma once

#include "lib/base/hash_map.h"
#include "server/control/core/caller.h"

struct permit {
    char project[PROJECT_SIZE];
    struct credential credential;
    struct uuid session; /* or empty */
    int64_t session_ends_at_ms;
    struct uuid sandbox;
    int port;          /* of that sandbox, if the request is passed on to it; or 0 */
    bool is_anonymous; /* so that port must be public */
    bool is_operator;  /* it came with the operator's own token, not with one that this fetched */
};

/* Fails with EACCES if it no longer holds; any other failure decides nothing. The reason is
 * "token_ended", "session_ended" or "port_closed". */
int control_check_permit(struct control *control, const struct permit *permit, struct error *err);

/* As store_read_revocations. */
int control_read_revocations(struct control *control, int64_t *position, struct hash_map *subjects,
                             struct error *err);
/* Whether a revocation of one of these subjects may have ended the permit. */
bool permit_is_touched(const struct permit *permit, const struct hash_map *subjects);
