/* The link's operations in a helper: a VM that lives for one call, and reads other guests' disks so
 * that the host need not. Side N has a copy of its disk in writable volume slot N, and its images
 * in two of the read-only slots. */
#pragma once

#include "protocol/link/guest_machine.h"

#define HELPER_IMAGE_SLOT(side) (GUEST_WRITABLE_SLOTS + (side))
#define HELPER_UNDER_SLOT(side) (GUEST_WRITABLE_SLOTS + 2 + (side))

enum helper_operation {
    /* Makes side 0 the root of all later file operations. Answers nothing. */
    LINK_HELPER_ENTER = 96,
    /* From side 0 to side 1. Sends fields with DIFF_CHANGE repeated, or with DIFF_PATCH data; then
     * an end. */
    LINK_DIFF = 97,
    /* Replays the journal of the volume in slot 0, which a guest that mounts it read-only cannot
     * do. Answers nothing. */
    LINK_HELPER_REPLAY = 98,
};

enum diff_tag {
    DIFF_PATH = 1,
    DIFF_PATCH = 2,
    DIFF_SAME_IMAGE = 4,
    HELPER_FILLED_SLOTS = 5, /* a bit for each slot that has a drive; also in LINK_HELPER_ENTER */
    DIFF_EXCLUDED = 6,

    DIFF_CHANGE = 32, /* fields with the tags below */
};

enum change_tag {
    CHANGE_PATH = 1,
    CHANGE_KIND = 2,
    CHANGE_MODE = 3, /* st_mode, with the type */
    CHANGE_SIZE = 4,
};

enum change_kind {
    CHANGE_ADDED = 1,
    CHANGE_CHANGED = 2,
    CHANGE_DELETED = 3,
};
