/* From a name, an id or a short id to the API's id, which the caller frees. */
#pragma once

#include "cli/client/client.h"

int sandbox_find(struct client *client, const char *reference, char **ret_id, struct error *err);
/* SANDBOX@NAME looks among one sandbox's snapshots only. */
int snapshot_find(struct client *client, const char *reference, char **ret_id, struct error *err);
int volume_find(struct client *client, const char *reference, char **ret_id, struct error *err);
/* A sandbox or a snapshot. */
int source_find(struct client *client, const char *reference, char **ret_id, struct error *err);

/* Deletes each of the things named. A failure is reported, and does not keep the others from their
 * turn. Returns the exit code. */
typedef int reference_finder(struct client *client, const char *reference, char **ret_id,
                             struct error *err);
typedef int remover(struct client *client, const char *id, struct error *err);
/* A remover for a finder that gives the path of a route. */
remover delete_path;
int remove_all(const char *const *references, reference_finder *find_id, remover *remove_one,
               struct error *err);

/* "/v1/sandboxes" or "/v1/snapshots", by the id's prefix. */
const char *collection_of(const char *id);
