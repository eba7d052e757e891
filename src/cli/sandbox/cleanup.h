/* A child process that deletes the sandbox of `berth run` should its parent be killed outright. */
#pragma once

#include "lib/base/error.h"

/* Call it before any thread has started or the client is open. Returns a descriptor: if that is
 * closed after cleanup_arm and before cleanup_cancel, the sandbox goes. */
int cleanup_start(struct error *err);
void cleanup_arm(int cleanup, const char *sandbox);
void cleanup_cancel(int cleanup);
