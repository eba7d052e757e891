/* Decides what a pull makes of each of a sandbox's changes. */
#pragma once

#include "cli/workspace/guest_changes.h"

/* After guest_changes_gather, this examines the commits and fills in work->plan. It changes nothing
 * of the user's. */
int pull_plan_make(struct guest_changes *work, struct error *err);
