/* Visits a tree in name order, never through a link. What vanishes meanwhile is left out. */
#pragma once

#include "lib/base/file.h"

/* Each level holds a descriptor and some of a thread's stack. */
#define WALK_DEPTH_LIMIT 512

struct walk_item {
    int folder;
    const char *name; /* in folder */
    const char *path; /* the top's path, and the names down to this one */
    int depth;        /* 1 for what is in the top folder */
    struct stat status;
};

enum walk_choice {
    WALK_PAST,
    WALK_INTO, /* if it is a folder */
    WALK_STOP,
};

struct walker {
    /* An enum walk_choice or an error. */
    int (*visit)(void *context, const struct walk_item *item, struct error *err);
    /* After a folder's content. May be NULL. */
    int (*leave)(void *context, const struct walk_item *item, struct error *err);
    void *context;
    bool skips_unreadable; /* folders below the top, which are otherwise an error */
};

/* Visits what is in the folder at path, which may be a link to it. */
int file_walk(const char *path, const struct walker *walker, struct error *err);

struct names {
    char **items;
    size_t count;
};

#define auto_names __attribute__((cleanup(names_free)))

/* Adds a folder's names, and sorts them all. Returns 0, or a negative errno so that a listing that
 * broke off is not taken for a whole one. */
int names_read(DIR *listing, struct names *names);
void names_sort(struct names *names);
void names_free(struct names *names);
