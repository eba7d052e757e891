/* Finds and reads the user's git repositories that a working folder lies in or holds. */
#pragma once

#include "cli/workspace/folder.h"
#include "cli/workspace/git.h"

#define SUBMODULE_MODE "160000"

struct repository {
    struct repository *next;
    char *path;  /* of its work tree */
    char *place; /* its path in the working folder; "" if it is at the top or above it */
    char *inner; /* from one above down to the working folder, ending in a slash; or "" */
    struct git_call git;
    /* git cannot open the repository. git_dir is then an empty one, and only the ignore files
     * count. */
    bool is_broken;
    char *git_dir, *common_dir, *object_format;
    char *head;     /* NULL before the first commit */
    char *branch;   /* its full name; NULL if HEAD is detached */
    char *excludes; /* the user's ignore file for all repositories, or NULL */

    /* The output of `git ls-files`, once it is needed. */
    struct buffer index;
    struct buffer index_lines;
};

/* Starts as {folder}. */
struct repositories {
    struct folder *folder;
    struct hash_map by_place; /* for each folder that was looked at, its repository or NULL */
    struct repository *first;
};

/* Gives the innermost repository that holds the path, or NULL. */
int repository_of(struct repositories *all, const char *path, struct repository **ret,
                  struct error *err);
/* Gives the repository whose work tree is this folder, or NULL. For "" it may also lie above. */
int repository_at(struct repositories *all, const char *place, struct repository **ret,
                  struct error *err);
/* Gives the branch of the folder's own repository, its commit if HEAD is detached, or NULL. */
int repositories_find_branch(struct repositories *all, const char **ret, struct error *err);
/* Fails if the branch is not the expected one. With accepts, it returns 1 in place of failing. */
int repositories_check_branch(struct repositories *all, const char *expected, bool accepts,
                              struct error *err);
void repositories_free(struct repositories *all);

/* These turn a path in the working folder into one in the repository, and back. The caller frees
 * the result. */
char *repository_path(const struct repository *repository, const char *path);
char *repository_outer_path(const struct repository *repository, const char *path);

struct index_entry {
    char tag;            /* as `git ls-files -t` has it */
    struct bytes staged; /* "MODE OID STAGE" */
    const char *path;
};

/* Reads the index once, and returns the number of its entries. */
ssize_t repository_read_index(struct repository *repository, struct error *err);
struct index_entry repository_index_at(const struct repository *repository, size_t number);
/* These two take a path in the repository. The first gives its "MODE OID", or NULL. The second
 * returns whether the index has the path as a file, or with is_folder as a folder. */
int repository_find_staged(struct repository *repository, const char *path, char **ret,
                           struct error *err);
int repository_tracks(struct repository *repository, const char *path, bool is_folder,
                      struct error *err);
/* Whether "MODE OID", or "" for none, stands for the same bytes as a stored version. */
bool repository_entry_is(const struct repository *repository, const char *entry, int objects,
                         const struct version *version);

/* Makes an empty repository at an absolute path. With a model, it gets the model's kind of hash and
 * its shallow boundary, and borrows its objects. */
int repository_make(const char *git_dir, const struct repository *model, struct error *err);
/* Lets a bare folder of objects borrow the repository's objects. */
int repository_add_alternate(const struct repository *repository, const char *objects,
                             struct error *err);
