/* What a host lets the VMM's jail do, as `berth doctor` shows it. */
#pragma once

#include "protocol/codec/codec.h"

/* When a protection is missing, detail says why and mend says how to get it. */
struct protection {
    const char *name;
    bool in_force;
    const char *detail, *mend;
};

struct protection_list {
    LIST_MEMBERS(struct protection);
};

MESSAGE(protection);
