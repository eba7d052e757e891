/* A plan says what becomes of each path when one side's changes are carried to the other. A pull, a
 * push and an undo each make one. */
#pragma once

#include "cli/terminal/arguments.h"
#include "cli/workspace/folder.h"

#define EXIT_CONFLICT 1

enum outcome {
    /* These three move the base to the source's version. */
    OUTCOME_AGREED,   /* the target has the change already */
    OUTCOME_APPLY,    /* the target becomes the result */
    OUTCOME_DECLINED, /* a conflict, settled for the target */

    OUTCOME_CONFLICT,
    OUTCOME_KEPT,    /* the deletion of a file that git could not restore */
    OUTCOME_WAITING, /* it comes with a merge of the sandbox's commits */
    OUTCOME_LACKING, /* it was pulled before, and is not in the folder */
    OUTCOME_NOTHING,
};

struct step {
    struct row *row;
    struct version base, source, target, result;
    enum outcome outcome;
    bool has_markers;
    const char *cause; /* of a conflict that is not two edits; or NULL */
    mode_t mode;       /* for a file that is new to the target; or 0 */
};

/* How conflicts are settled. */
struct conflict_policy {
    bool for_host;
    bool for_guest;
    bool with_markers; /* goes first, for texts */
};

#define CONFLICT_OPTIONS                                                                           \
    {"keep-local", 0, NULL, "at a conflict, take the folder's file"},                              \
        {"keep-sandbox", 0, NULL, "at a conflict, take the sandbox's file"},                       \
        {"markers", 0, NULL, "at a conflict, write both texts between markers"}

int conflict_policy_parse(const struct arguments *arguments, struct conflict_policy *ret,
                          struct error *err);

/* The caller sets the first four members, and the others start as zero. */
struct plan {
    struct folder *folder;
    bool is_push; /* else the target is the host */
    struct conflict_policy on_conflict;
    const char *other_label;
    struct step *steps;
    size_t count;
};

#define auto_plan __attribute__((cleanup(plan_free)))

void plan_free(struct plan *plan);

/* Fills in the step's target, result and outcome. */
int plan_decide(struct plan *plan, struct step *step, struct error *err);
/* Makes the step a conflict, unless the conflict policy settles it. */
void plan_dispute(const struct plan *plan, struct step *step, const char *cause);
/* The pointer holds until the next step is added. */
struct step *plan_add(struct plan *plan, const struct step *step);
struct step *plan_step_of(const struct plan *plan, const struct row *row);

/* Adds the folders that are needed, finds what is in the way, and sorts the steps by path. With
 * spares_folders, a folder is removed only if this plan empties it. */
int plan_complete(struct plan *plan, bool spares_folders, struct error *err);

/* Counts the steps with this outcome that are not about a folder. */
size_t plan_count(const struct plan *plan, enum outcome outcome);
/* Prints a line for each step on stdout, and the causes of conflicts on stderr. With
 * only_exceptions, stdout is left alone, and stderr gets the lines of the steps that are not
 * applied. */
void plan_print(const struct plan *plan, bool only_exceptions);
/* Appends a listing of the bases that the plan moves. */
void plan_list_changes(const struct plan *plan, struct buffer *into);
