/* Finds out what a sandbox has changed, and what a pull would make of it. It changes nothing of the
 * user's. */
#pragma once

#include "cli/workspace/commits.h"
#include "cli/workspace/history.h"
#include "cli/workspace/plan.h"

/* Starts as {0} but for its first members. */
struct guest_changes {
    struct workspace *workspace;
    enum history_scope scope;
    const json_t *paths; /* only these, as keys; or NULL for all */
    bool reads_all;      /* trusts no stamp, and leaves commits aside */
    bool brings_again;
    bool deletes;
    struct conflict_policy on_conflict;

    bool is_empty;            /* the sandbox has no file there at all */
    struct rows changed;      /* or pulled before; in no order */
    struct rows left_out;     /* changed too, each at the top of what is ignored */
    struct rows unplaceable;  /* as for commits_find */
    struct rows staged_apart; /* what a pull stages for them is not what it copies */
    json_t *overwritten;      /* as by journal_list_overwritten, once that is needed */
    struct commits *commits;
    struct plan plan;
};

#define auto_guest_changes __attribute__((cleanup(guest_changes_free)))

void guest_changes_free(struct guest_changes *work);

/* Scans the guest, loads the history, and reads what has changed. */
int guest_changes_gather(struct guest_changes *work, struct error *err);
/* Then examines the commits, and makes the plan. */
int pull_plan_make(struct guest_changes *work, struct error *err);

bool guest_changes_cover(const struct guest_changes *work, const char *path);

/* Writes workspace's list of the folders that the guest need not scan. */
void skipped_save(const struct workspace *workspace, const struct rows *left_out, bool of_guest);
/* Such as ".env, node_modules/ and 3 more". The caller frees it. */
char *rows_summary(const struct rows *rows, bool of_guest);
