/* A short log of what has lost its rights, which each replica reads to end the requests that it
 * serves. A subject is the id of a token or a session, the id of a sandbox whose ports have
 * changed, or the name of a project. */
#pragma once

#include "lib/base/hash_map.h"
#include "server/store/store.h"

/* In the transaction that takes the right away. */
int store_note_revocation(struct store *store, const char *subject, struct error *err);

/* Adds the subjects that follow *position to the set, and moves the position on, which starts at 0.
 * Returns 1 if the log no longer reaches back so far, so that anything may have been revoked. */
int store_read_revocations(struct store *store, int64_t *position, struct hash_map *subjects,
                           struct error *err);
