/* Makes the copy of a repository that a sandbox gets. */
#pragma once

#include "cli/workspace/repository.h"
#include "lib/base/text_list.h"

#define SENT_PACK "pack-sent"

/* Makes the .git that a sandbox gets, at this path in the scratch folder. It has the branches, tags
 * and index, and of the settings only a few that run nothing and hold no credential. skipped has
 * the tracked paths that are not sent, each ended by a NUL. Appends the branches' commits to tips.
 */
int export_repository(struct folder *folder, struct repository *repository, const char *path,
                      struct bytes skipped, struct arena *arena, struct text_list *tips,
                      struct error *err);

/* Returns the URL without any credential, for the caller to free, or NULL if it cannot be made
 * safe. */
char *url_without_credentials(const char *url);
