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
    size_t prefix_length; /* of their paths, up to the names within that */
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

/* After a scan: finds the repositories, and adds the files that must be read to unread.
 * stranded gets each .git with commits that no repository here could take. */
int commits_find(struct workspace *workspace, struct commits **ret, struct rows *unread,
                 struct rows *unplaceable, struct error *err);
/* Changes nothing of the user's. Commits that do not pass are reported, and set has_failed. */
int commits_examine(struct workspace *workspace, struct commits *list, struct error *err);

bool commits_bring(const struct commits *list, const char *path);
/* The same, if the guest has not edited the file since. */
bool commits_bring_whole(const struct commits *list, const struct row *row, int objects);
/* 1 with the file as it is in the guest's commit that the user has merged, or 0. */
int commits_find_merged(struct workspace *workspace, const struct commits *list, const char *path,
                        struct version *ret, struct error *err);
