/* Writes a plan's results into the working folder. */
#pragma once

#include "cli/workspace/plan.h"

/* Carries out a plan on the host, durably. It writes only within the folder and through no link,
 * replaces each file whole, and stops at one that has changed since the plan was made. */
int plan_apply(const struct plan *plan, struct error *err);
