/* A child process that deletes the sandbox of `berth run` if its parent is killed with no chance to
 * do so. */
#pragma once

#include "lib/base/error.h"

/* Call this before any thread has started and before the client is open. It returns a descriptor.
 * If that is closed after cleanup_arm and before cleanup_cancel, the child deletes the sandbox. */
int cleanup_start(struct error *err);
void cleanup_arm(int cleanup, const char *sandbox);
void cleanup_cancel(int cleanup);
