/* Finds out what a sandbox has changed in its working folder. This changes nothing of the user's.
 */
#pragma once

#include "cli/workspace/commits.h"
#include "cli/workspace/history.h"
#include "cli/workspace/plan.h"

/* The caller sets the first group of members, and the others start as zero. */
struct guest_changes {
    struct workspace *workspace;
    enum history_scope scope;
    struct text_map paths; /* if any, only these count; each maps to how the user wrote it */
    bool reads_all;        /* no stamp is trusted, and commits are not looked at */
    bool brings_again;     /* --again */
    bool deletes;          /* --delete */
    struct conflict_policy on_conflict;

    bool is_empty;           /* the sandbox's working folder has no file at all */
    struct rows changed;     /* and those that were pulled before, in no order */
    struct rows left_out;    /* changed but ignored; of an ignored folder, only its own row */
    struct rows unplaceable; /* see commits_find */
    struct commits *commits;

    /* pull_plan_make and staging_plan set these. */
    struct plan plan;
    struct rows staged_apart; /* files that the pull stages with other content than it copies */
    bool knows_overwritten;
    struct hash_map overwritten; /* see journal_list_overwritten */
};

#define auto_guest_changes __attribute__((cleanup(guest_changes_free)))

void guest_changes_free(struct guest_changes *work);

/* Scans the guest, loads the history, and reads the files that have changed. */
int guest_changes_gather(struct guest_changes *work, struct error *err);
/* Whether the path is one of those that count, or lies in one. */
bool guest_changes_cover(const struct guest_changes *work, const char *path);

/* Writes the workspace's list of the folders that the guest need not scan. */
void skipped_save(const struct workspace *workspace, const struct rows *left_out, bool of_guest);
/* Returns a text such as ".env, node_modules/ and 3 more", for the caller to free. */
char *rows_summary(const struct rows *rows, bool of_guest);
