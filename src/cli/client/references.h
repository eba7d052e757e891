/* Turns what a user calls something, which is a name, an id or a short id, into the API's id. The
 * caller frees each id that comes back. */
#pragma once

#include "cli/client/client.h"

int sandbox_find(struct client *client, const char *reference, char **ret_id, struct error *err);
/* SANDBOX@NAME looks among one sandbox's snapshots only. */
int snapshot_find(struct client *client, const char *reference, char **ret_id, struct error *err);
int volume_find(struct client *client, const char *reference, char **ret_id, struct error *err);
/* Finds a sandbox or a snapshot. */
int source_find(struct client *client, const char *reference, char **ret_id, struct error *err);

typedef int reference_finder(struct client *client, const char *reference, char **ret_id,
                             struct error *err);
typedef int remover(struct client *client, const char *id, struct error *err);

/* Finds and deletes each of the things named. It reports a failure and goes on with the next.
 * Returns the exit code. */
int remove_all(const char *const *references, reference_finder *find_id, remover *remove_one,
               struct error *err);
/* The remover to go with a finder that gives the path of a route in place of an id. */
remover delete_path;

/* Returns "/v1/sandboxes" or "/v1/snapshots", according to the id's prefix. */
const char *collection_of(const char *id);
/* Returns the tail of an id, for tables and hints. */
const char *short_id(const char *id);
