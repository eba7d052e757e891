/* `berth pull`. Both return the exit code. */
#pragma once

#include "cli/workspace/workspace.h"

extern const struct option_rule pull_options[];

/* paths ends with NULL. */
int workspace_pull(struct workspace *workspace, const struct arguments *arguments,
                   const char *const *paths, struct error *err);

/* Undoes the latest pull into the folder, or the latest from that sandbox. Either may be NULL; the
 * folder is then the one that holds the current one. */
int workspace_undo(const char *folder, const char *sandbox_id, const struct arguments *arguments,
                   struct error *err);
