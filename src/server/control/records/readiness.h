/* Whether a sandbox can take a call that needs its guest. */
#pragma once

#include "server/control/core/caller.h"
#include "server/store/store.h"

/* 1 if the sandbox is running, 0 if it is on its way there, else an error that gives its state. */
int readiness_check(struct store *store, const struct caller *caller, const char *sandbox,
                    struct error *err);
int refuse_not_running(enum sandbox_state state, struct error *err);
