/* Finds out what a sandbox has changed, and what a pull would make of it. It changes nothing of the
 * user's. */
#pragma once

#include "cli/workspace/commits.h"
#include "cli/workspace/history.h"
#include "cli/workspace/plan.h"

/* Starts as {0} but for its first members. */
struct survey {
    struct workspace *workspace;
    enum history_scope scope;
    const json_t *paths; /* only these, as keys; or NULL for all */
    bool reads_all;      /* trusts no stamp, and leaves commits aside */
    bool brings_again;
    bool deletes;
    struct settling settling;

    bool is_empty;            /* the sandbox has no file there at all */
    struct rows changed;      /* or pulled before; in no order */
    struct rows left_out;     /* changed too, each at the top of what is ignored */
    struct rows stranded;     /* as for commits_find */
    struct rows staged_apart; /* what a pull stages for them is not what it copies */
    json_t *overwritten;      /* as by journal_list_overwritten, once that is needed */
    struct commits *commits;
    struct plan plan;
};

#define auto_survey __attribute__((cleanup(survey_free)))

void survey_free(struct survey *survey);

/* Scans the guest, loads the history, and reads what has changed. */
int survey_gather(struct survey *survey, struct error *err);
/* Then examines the commits, and makes the plan. */
int survey_plan(struct survey *survey, struct error *err);

bool survey_covers(const struct survey *survey, const char *path);

/* Writes workspace's list of the folders that the guest need not scan. */
void skipped_save(const struct workspace *workspace, const struct rows *left_out, bool of_guest);
/* Such as ".env, node_modules/ and 3 more". The caller frees it. */
char *rows_summary(const struct rows *rows, bool of_guest);
