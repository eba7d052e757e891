/* The commits that a sandbox has made in one of the folder's repositories.
 *
 * No git runs in the guest. Its objects and references, and nothing else, are copied into a scratch
 * repository. What is new is packed from there, and git checks that pack before it is used. */
#pragma once

#include "cli/workspace/workspace.h"

struct commits {
    struct commits *next;
    struct repository *repository;
    struct rows files;    /* of the guest's .git */
    size_t prefix_length; /* of the part of their paths that names the .git */
    char *scratch;
    /* Runs git in the user's repository, with the new objects beside its own. */
    struct git_call checked;
    char *variables[2];
    bool has_failed;

    struct arena arena;   /* holds the values of tips and waiting */
    struct text_map tips; /* the commit of each name that needs a branch here; "" is HEAD */
    bool has_pack;
    bool has_unpulled;
    bool changes_ignore_files;

    char *ahead;             /* the guest's HEAD, if a merge of it would be a fast-forward */
    struct hash_map waiting; /* otherwise the "MODE OID" of each path that a merge would change */
    char *merged;            /* a commit of the guest's that the user has merged; or NULL */
};

void commits_free(struct commits **list);

/* After a scan, this finds the guest's repositories and adds the files that must be read to unread.
 * unplaceable gets each .git with commits that no repository here could take. */
int commits_find(struct workspace *workspace, struct commits **ret, struct rows *unread,
                 struct rows *unplaceable, struct error *err);
/* Finds and checks the new commits, and changes nothing of the user's. Commits that fail the checks
 * are reported, and set has_failed. */
int commits_examine(struct workspace *workspace, struct commits *list, struct error *err);

/* Whether a merge of the sandbox's commits would change the path. */
bool commits_bring(const struct commits *list, const char *path);
/* Whether a merge would bring the file as the guest has it now, with no later edit. */
bool commits_bring_whole(const struct commits *list, const struct row *row, int objects);
/* If the user has merged one of the guest's commits, this gives the file as that commit has it and
 * returns 1. Otherwise it returns 0. */
int commits_find_merged(struct workspace *workspace, const struct commits *list, const char *path,
                        struct version *ret, struct error *err);
