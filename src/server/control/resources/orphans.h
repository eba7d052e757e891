/* An orphan is something that a cluster's nodes or its bucket hold, and its database does not name.
 * Orphans come of a database that is older than the cluster, or of a lost node that returns with
 * work of its own. They stay until the operator restores or deletes them, or their sandbox is
 * deleted. */
#pragma once

#include "server/control/core/caller.h"

enum orphan_kind {
    ORPHAN_SANDBOX, /* the database does not know the id of these three */
    ORPHAN_SNAPSHOT,
    ORPHAN_VOLUME,
    ORPHAN_STATE, /* a suspended or stopped state of a sandbox, other than its present one */
};

/* Such as "state". */
const char *orphan_kind_name(enum orphan_kind kind);

struct orphan {
    struct uuid id;
    enum orphan_kind kind;
    int64_t created_at_ms;
    struct uuid node;      /* that has it, or empty */
    struct text_list keys; /* of its bundles in the bucket */
    struct optional_integer size_bytes;
    struct uuid sandbox;        /* of a sandbox or a state */
    const char *project, *name; /* of that sandbox if the database knows it; else NULL */
    bool has_orphaned_sandbox;  /* this is a state whose sandbox is an orphan too */
};

struct orphan_list {
    LIST_MEMBERS(struct orphan);
};

/* Newest first. A lone host has none. */
int control_list_orphans(struct control *control, struct arena *arena, struct orphan_list *ret,
                         struct error *err);
int control_find_orphan(struct control *control, const char *id, struct arena *arena,
                        struct orphan *ret, struct error *err);
int control_delete_orphan(struct control *control, const char *id, struct error *err);

/* Makes a state its sandbox's present one, and the present one an orphan. What the database does
 * not know gets a row: a volume in the caller's project, and the others in their own. */
int control_restore_orphan(struct control *control, const struct caller *caller, const char *id,
                           struct error *err);
