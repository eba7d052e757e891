/* The guest's part in syncing the working folder. The CLI decides everything. The agent lists,
 * reads and writes files, and stores the CLI's mark: the id of the last push or pull.
 *
 * The mark lies on the disk beside the root's upper layer. So a fork or a rollback carries it along
 * with the files, and no command can remove it. */
#pragma once

#include "protocol/link/link.h"
#include "protocol/link/workspace_ops.h"

extern const struct link_handler workspace_handlers[];

/* Takes the descriptor of the disk's top folder. A helper VM gives that of the disk that it
 * inspects. */
void workspace_use_disk(int disk, bool is_own);
/* Call this whenever the clock has been set. The time of the first call is reported as that of the
 * boot. */
void workspace_note_time(void);
/* Whether this sandbox has a working folder. */
bool workspace_exists(void);
