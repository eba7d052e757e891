/* Looking at branches: the family tree, differences, and a snapshot's files. None of it wakes a
 * sandbox. */
#pragma once

#include "server/control/control.h"

#define TREE_MAX_NODES 50000

/* An array of {id, type: sandbox|snapshot, name?, kind?, state, parent?, deleted, created_at_ms},
 * oldest first. A parent is always of the other type. Deleted ones appear only if something living
 * descends from them. of is a sandbox or a snapshot whose family is wanted, or NULL for all. */
int control_tree(struct control *control, const struct caller *caller, const char *of, json_t **ret,
                 struct error *err);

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
                        const char *call, json_t *arguments, json_t **ret, struct error *err);
