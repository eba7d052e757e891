/* Decides which paths of a working folder are copied.
 *
 * A pattern is "+" for --include or "-" for --exclude, and then a text that is matched as a line of
 * .gitignore is. The last pattern that matches a path decides. If none does, git decides. */
#pragma once

#include "cli/terminal/arguments.h"
#include "cli/workspace/ignore_rules.h"
#include "lib/base/text_list.h"

#define PATTERN_OPTIONS                                                                            \
    {"include", 0, "PATTERN", "copy these files of the working folder, even if git ignores them"}, \
        {"exclude", 0, "PATTERN", "leave these out; both are repeatable"}

/* Appends the patterns of --include and --exclude. */
int patterns_add(const struct arguments *arguments, struct arena *arena, struct text_list *patterns,
                 struct error *err);

struct rules_of_repository;

/* The caller sets the first two members, which are borrowed. The others start as zero. */
struct selection {
    struct repositories *repositories;
    const struct text_list *patterns;
    /* Among this many of the first patterns, an --include does not outrank git. A pull counts the
     * stored patterns here, so that an ignored file which was sent does not come back unasked. */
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
/* Whether the patterns alone exclude the path. */
bool selection_excludes(const struct selection *selection, const char *path);
/* Sets obeys_guest. The guest's ignore files must have been read first. */
void selection_obey_guest(struct selection *selection, bool obeys);
void selection_free(struct selection *selection);
