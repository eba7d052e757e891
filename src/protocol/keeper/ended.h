/* The document SANDBOX_ENDED, which says why a sandbox has no VM. Without it, the VM was lost. */
#pragma once

#include "protocol/codec/codec.h"

#define ENDED_STOPPED "stopped"
#define ENDED_FAILED "failed"

struct sandbox_end {
    const char *state; /* one of the two above */
    const char *reason, *message;
};

MESSAGE(sandbox_end);

/* dir is the sandbox's folder. */
int sandbox_end_write(int dir, const struct sandbox_end *end, struct error *err);
int sandbox_end_read(int dir, struct arena *arena, struct sandbox_end *ret, struct error *err);
