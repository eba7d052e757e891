/* What runs in a guest that has just booted. dir is its keeper's folder. */
#pragma once

#include "protocol/codec/json.h"

/* Starts the template's command, if it has one. With awaits, also waits until that is ready; a
 * failure then has the reason "start_failed". */
int startup_run(int dir, const json_t *template, bool awaits, struct error *err);

/* What this touches is in the page cache of every sandbox, shared and already read. An image with
 * no shell makes a colder base, and nothing worse. */
void startup_warm_up(int dir);
