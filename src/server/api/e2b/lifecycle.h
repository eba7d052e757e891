/* E2B's idea of a sandbox's life. Its timeout is berth's time limit, and its pause is a suspend. */
#pragma once

#include "server/api/e2b/handler.h"

/* To E2B every other state is "paused". */
bool e2b_is_running(enum sandbox_state state);
/* Whether the sandbox's timeout deletes it, which E2B calls a kill. */
bool e2b_deletes_at_timeout(const struct sandbox_record *sandbox);
/* Starts an operation, and waits for it to succeed. cold is for a wake. */
int e2b_act(struct api_request *request, const char *sandbox, enum operation_kind kind, bool cold,
            struct error *err);
