/* What an operator asks of the whole server. */
#pragma once

#include "server/control/control.h"

/* Leaves STAGED_DATABASE and STAGED_FOLDER (lib/config/home.h), which agree as a home does after a
 * crash. Operations wait meanwhile; commands go on. */
int control_stage_backup(struct control *control, struct error *err);
/* [{path, problem, repaired}], where a path starts at the home. */
int control_check(struct control *control, bool repairs, json_t **ret, struct error *err);
/* {STATE: COUNT} */
int control_count_states(struct control *control, json_t **ret, struct error *err);
/* {console, host}: the end of each log. */
int control_system_logs(struct control *control, const struct caller *caller, const char *sandbox,
                        json_t **ret, struct error *err);
