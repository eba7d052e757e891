/* The instruction RUN, with its heredocs and its mounts. */
#pragma once

#include "server/builder/copy.h"

struct run_mount {
    struct text_map options;
    const char *target; /* where the command sees it */
    /* Fills the folder or file in the VM that is mounted. With no sources, that is a folder. */
    struct copy_plan plan;
};

struct run_mount_list {
    LIST_MEMBERS(struct run_mount);
};

struct run_plan {
    struct process_spec command;
    struct copy_source_list script; /* a file to run, if it has an item */
    struct run_mount_list mounts;
    size_t mount_flags; /* how many were given; a secret's may need no mount */
};

/* The plan borrows the stage's settings. */
int run_step_plan(const struct stage *stage, const struct instruction *instruction,
                  struct arena *arena, struct run_plan *ret, struct error *err);
int run_step_perform(struct stage *stage, const struct run_plan *run, struct error *err);
