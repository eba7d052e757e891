/* The diff of two disks, and the other calls to a helper VM. docs/protocols.md describes them. */
#pragma once

#include "protocol/guest_calls/file.h"

/* One of the three is set. Only the older side may be the template. */
struct diff_disk {
    struct uuid sandbox, snapshot;
    bool is_template; /* the untouched image of the other side */
};

struct diff_arguments {
    const char *project;
    struct diff_disk from, to;
    const char *path;    /* NULL for the whole disk */
    const char *exclude; /* or NULL */
    bool patch;          /* data frames of a unified diff come in place of lists of changes */
};

/* What the node has attached to a helper VM. It adds this to a diff as it hands the call over. */
struct helper_disks {
    int64_t filled_slots; /* a bit for each volume slot that has a drive */
    bool same_image;      /* both sides of a diff lie on one image */
};

enum diff_change_kind {
    DIFF_ADDED,
    DIFF_CHANGED,
    DIFF_DELETED,
};

/* Indexed by enum diff_change_kind. */
extern const char *const diff_change_names[];

/* It describes the file in the newer side, or a deleted one in the older. */
struct diff_change {
    const char *path;
    enum diff_change_kind change;
    enum file_type type;
    int64_t size;
    int mode;
};

struct diff_change_list {
    LIST_MEMBERS(struct diff_change);
};

/* A JSON frame of a diff. */
struct diff_batch {
    struct diff_change_list changes;
};

MESSAGE(diff_disk);
MESSAGE(diff_arguments);
MESSAGE(helper_disks);
MESSAGE(diff_change);
MESSAGE(diff_batch);

CALL_TYPES(DIFF, diff, diff_arguments, empty);
CALL_TYPES(HELPER_ENTER, helper_enter, helper_disks, empty);
CALL_TYPES(HELPER_REPLAY, helper_replay, empty, empty);
