/* Asks git whether a repository ignores a path, which need not exist on this host. git is shown a
 * scratch tree with just the folders and .gitignore files on the way to it.
 *
 * A sandbox can change .gitignore files. So before such a change reaches the host, the files are
 * copied to berth-ignore-rules/DIGEST/ in the repository's .git, and what any such copy ignores
 * stays ignored. */
#pragma once

#include "cli/workspace/repository.h"

enum ignoring {
    NOT_IGNORED,
    IGNORED,
    IGNORED_EARLIER,
};

struct ignore_rules;

/* With of_guest, a .gitignore that has been read from the guest stands in for the host's, and no
 * earlier rules count. */
int ignore_rules_open(struct folder *folder, const struct repository *repository, bool of_guest,
                      struct ignore_rules **ret, struct error *err);
/* rules may be NULL. */
void ignore_rules_close(struct ignore_rules *rules);
/* The path is one within the repository. Returns an enum ignoring. */
int ignore_rules_judge(struct ignore_rules *rules, const char *path, bool is_folder,
                       struct error *err);

/* Makes the copy of the present rules, and syncs it to disk. */
int ignore_rules_retain(struct folder *folder, const struct repository *repository,
                        struct error *err);

bool path_is_ignore_file(const char *path);
/* Whether a path in the repository is a .gitignore, or the user's ignore file for all
 * repositories. */
bool ignore_rules_are_in(const struct repository *repository, const char *path);
