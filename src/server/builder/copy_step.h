/* The instructions COPY and ADD. */
#pragma once

#include "server/builder/copy.h"

int copy_step_plan(const struct stage *stage, const struct instruction *instruction,
                   struct arena *arena, struct copy_plan *ret, struct error *err);
/* kind is STEP_COPY or STEP_ADD. */
int copy_step_perform(struct stage *stage, enum step_kind kind, const struct copy_plan *plan,
                      struct error *err);
