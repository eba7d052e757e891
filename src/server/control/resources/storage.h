/* What uses the host's disk, and the removal of what nothing needs. */
#pragma once

#include "server/control/control.h"

/* The result of node.storage, without other projects' items. A sandbox, snapshot or volume that has
 * a name gains "name". */
int control_storage(struct control *control, const struct caller *caller, json_t **ret,
                    struct error *err);

/* Does now what control does by itself every ten minutes. Gives {freed_bytes}. */
int control_collect(struct control *control, json_t **ret, struct error *err);
/* Drops the layers and build steps that no job holds. Gives {freed_bytes}. */
int control_clear_cache(struct control *control, json_t **ret, struct error *err);
