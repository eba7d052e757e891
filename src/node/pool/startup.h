/* The commands that run in a guest that has just booted. dir is its keeper's folder. */
#pragma once

#include "protocol/images/template.h"

/* Starts the template's command, if it has one. With awaits, it also waits until that is ready. A
 * failure has REASON_START_FAILED. */
int startup_run(int dir, const struct template *template, bool awaits, struct error *err);

/* Runs common programs, so that the boot snapshot has their files in its page cache, where all its
 * sandboxes share them. In an image with no shell this fails, which only makes first commands
 * slower. */
void startup_warm_up(int dir);
