/* The family tree of sandboxes and snapshots, the differences between their disks, and the files on
 * those disks. None of this wakes a sandbox. */
#pragma once

#include "protocol/call.h"
#include "server/control/core/caller.h"

#define TREE_MAX_NODES 50000

/* Oldest first. A deleted one appears only if something living descends from it, and each parent is
 * in the list. of is a sandbox or a snapshot whose family is wanted, or NULL for all. */
int control_tree(struct control *control, const struct caller *caller, const char *of,
                 struct arena *arena, struct relative_list *ret, struct error *err);

struct diff_side {
    enum {
        SIDE_ORIGIN, /* these two only as from, and they need no id */
        SIDE_TEMPLATE,
        SIDE_SANDBOX,
        SIDE_SNAPSHOT,
    } type;
    const char *id;
};

struct diff_request {
    struct diff_side from;
    struct diff_side to;
    const char *path;    /* or NULL */
    const char *exclude; /* or NULL */
    bool patch;
};

/* Returns the connection of review.diff (docs/protocols.md), after its first reply. */
int control_diff(struct control *control, const struct caller *caller,
                 const struct diff_request *request, struct error *err);

/* As control_stream, for a file call that reads a copy of the side's disk. */
int control_disk_stream(struct control *control, const struct caller *caller, struct diff_side side,
                        struct rpc rpc, struct error *err);
