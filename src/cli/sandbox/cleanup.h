/* A child process that deletes the sandbox of `berth run` should its parent be killed outright. */
#pragma once

#include "lib/base/error.h"

/* Call it before any thread has started or the client is open. Returns a descriptor: if that is
 * closed after janitor_watch and before janitor_dismiss, the sandbox goes. */
int janitor_start(struct error *err);
void janitor_watch(int janitor, const char *sandbox);
void janitor_dismiss(int janitor);
