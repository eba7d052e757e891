/* A receipt says that a request with an idempotency key has taken effect. */
#pragma once

#include "server/store/store.h"

struct receipt {
    char project[PROJECT_SIZE];
    char key[HASH_SIZE];     /* a hash of the project, the route and the key */
    char request[HASH_SIZE]; /* a hash of the request */
};

/* Fills in the request of the unexpired receipt that has this project and key. */
int store_get_receipt(struct store *store, struct receipt *receipt, struct arena *arena,
                      struct opaque *ret_result, struct error *err);
int store_put_receipt(struct store *store, const struct receipt *receipt, struct message result,
                      int64_t expires_at_ms, struct error *err);
int store_remove_receipt(struct store *store, const struct receipt *receipt, struct error *err);
