/* Finds how two sandboxes or snapshots differ. For a sandbox that was made with a working folder,
 * that folder is compared with what was sent, and not with the template. */
#pragma once

#include "cli/client/client.h"
#include "protocol/api/snapshots.h"

struct diff_query {
    const char *from; /* an id, "template", or NULL for the origin */
    const char *to;
    const char *within; /* an absolute path */
};

/* Appends the changes to into. Only those that the server reported have the member `whole`. */
int diff_list(struct client *client, struct diff_query query, struct arena *arena,
              struct diff_view *into, struct error *err);
int diff_write_patch(struct client *client, struct diff_query query,
                     int (*write)(void *context, struct bytes piece, struct error *err),
                     void *context, struct error *err);
