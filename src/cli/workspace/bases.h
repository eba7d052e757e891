/* How the changes of one sync move a row's base. */
#pragma once

#include "cli/workspace/folder.h"
#include "cli/workspace/listing.h"

/* As the mode of a pull's entry: the user's file was kept at a conflict. */
#define ENTRY_DECLINED 1

enum replaying {
    REPLAY_PUSH,
    REPLAY_PULL,
    /* A pull that the guest's mark does not know of. The folder has its change, on top of whatever
     * else it has, so the change is merged into the base. */
    REPLAY_ADOPTED,
    REPLAY_REPLACED, /* the same, of a sibling that this pull replaces */
};

int base_replay(struct folder *folder, const struct entry *entry, enum replaying how,
                struct error *err);
