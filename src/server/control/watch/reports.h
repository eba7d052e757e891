/* Brings the store in line with what a node says of its sandboxes, and removes from the node those
 * that belong elsewhere. */
#pragma once

#include "server/control/nodes/node_links.h"

/* expected has the revision of each sandbox that the store had on the node before the list was
 * asked for. Those that are missing from the list are lost. */
int reports_take_list(const struct node_link *node_link, const json_t *statuses, json_t *expected,
                      struct error *err);
/* Strikes the sandbox off expected, which may be NULL. */
int reports_take_status(const struct node_link *node_link, const json_t *status, json_t *expected,
                        struct error *err);
/* Removes the copies that were kept in case a fetch failed, once it has not. */
int reports_check_reserves(const struct node_link *node_link, struct error *err);

/* Takes off the node a copy that is no longer the sandbox, unless it has changed since that
 * revision. If the bucket does not have the same, it becomes an orphan. */
int reports_remove_leftover(struct control *control, const char *node, const char *sandbox,
                            int64_t revision, struct error *err);
