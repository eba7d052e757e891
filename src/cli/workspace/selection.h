/* Which paths of a working folder are copied.
 *
 * A pattern is "+" for --include or "-" for --exclude, and then a text that is matched as a line of
 * .gitignore is. The last one that matches a path decides. Without one, git does. */
#pragma once

#include "cli/terminal/arguments.h"
#include "cli/workspace/ignore_rules.h"
#include "lib/base/text_list.h"

#define PATTERN_OPTIONS                                                                            \
    {"include", 0, "PATTERN", "copy these files of the working folder, even if git ignores them"}, \
        {"exclude", 0, "PATTERN", "leave these out; both are repeatable"}

/* Appends those of the options to an array. */
int patterns_add(const struct arguments *arguments, struct arena *arena, struct text_list *patterns,
                 struct error *err);

struct rules_of_repository;

/* Starts as {0} but for its first members, which are borrowed. */
struct selection {
    struct repositories *repositories;
    const struct text_list *patterns;
    /* An --include among so many of the first ones does not outrank git. A pull has those of the
     * sandbox there, so that an ignored file which was sent does not come back unasked. */
    size_t weak_patterns;
    bool obeys_guest; /* a new path must also pass the guest's ignore files */

    struct hash_map folders; /* the enum ignoring of each folder that was asked about */
    bool has_looked_for_home;
    char *home; /* the path of berth's home within the folder, or NULL */
    struct rules_of_repository *rules;
};

/* Returns an enum ignoring. A folder is not left out if something in it may be copied. */
int selection_leaves_out(struct selection *selection, const char *path, bool is_folder,
                         struct error *err);
/* By the patterns alone. */
bool selection_excludes(const struct selection *selection, const char *path);
/* Once the guest's ignore files have been read. */
void selection_obey_guest(struct selection *selection, bool obeys);
void selection_free(struct selection *selection);
