/* The paths in which two roots differ: in type, mode, owner or content. Times do not count. */
#pragma once

#include "lib/base/file.h"
#include "lib/patch/patch.h"

struct diff_tree {
    char *root;
    char *upper; /* the overlay layer with all that differs from the image; NULL if nothing does */
};

#define auto_diff_tree __attribute__((cleanup(diff_tree_free)))

void diff_tree_free(struct diff_tree *tree);

struct tree_diff {
    const struct diff_tree *before;
    const struct diff_tree *after;
    bool same_image;      /* then only what the upper layers name is looked at */
    const char *within;   /* an absolute path, which one side must have */
    const char *excluded; /* an absolute path that is left out with all below it, or NULL */
    /* In name order, each folder just before its content. */
    int (*report)(void *context, const struct change *change, struct error *err);
    void *context;
};

int tree_diff_run(const struct tree_diff *diff, struct error *err);
