/* Moves a row's base according to one entry of a sync's changes. */
#pragma once

#include "cli/workspace/folder.h"
#include "cli/workspace/listing.h"

/* A pull's entry has this as its mode if the user's file was kept at a conflict. */
#define ENTRY_DECLINED 1

enum replaying {
    REPLAY_PUSH,
    REPLAY_PULL,
    /* A pull that the guest's mark does not know of. The folder has its change, on top of whatever
     * else it has, so the change is merged into the base. */
    REPLAY_ADOPTED,
    REPLAY_REPLACED, /* the same for a sibling's pull, which this pull replaces */
};

int base_replay(struct folder *folder, const struct entry *entry, enum replaying how,
                struct error *err);
