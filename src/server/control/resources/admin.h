/* What an operator asks of the whole server. */
#pragma once

#include "protocol/node/node_calls.h"
#include "server/control/core/caller.h"

/* Leaves STAGED_DATABASE and STAGED_FOLDER (lib/config/home.h), which agree as a home does after a
 * crash. Operations wait meanwhile; commands go on. */
int control_stage_backup(struct control *control, struct error *err);
/* A finding's path starts at the home. */
int control_check(struct control *control, bool repairs, struct arena *arena,
                  struct node_finding_list *ret, struct error *err);
/* The sandboxes of all projects, indexed by their state. Deleted ones are not counted. */
int control_count_states(struct control *control, int64_t ret[SANDBOX_STATE_COUNT],
                         struct error *err);
int control_system_logs(struct control *control, const struct caller *caller, const char *sandbox,
                        struct arena *arena, struct sandbox_logs *ret, struct error *err);
