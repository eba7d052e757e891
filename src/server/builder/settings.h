/* The instructions that change a stage's settings. Each takes an arena for what it needs while it
 * runs. */
#pragma once

#include "server/builder/stage.h"

/* ARG, ENV and LABEL. */
int stage_set_pairs(struct stage *stage, const struct instruction *instruction, struct arena *arena,
                    struct error *err);
int stage_set_user(struct stage *stage, const struct instruction *instruction, struct arena *arena,
                   struct error *err);
/* This is also a step, since it makes the folder. */
int stage_set_workdir(struct stage *stage, const struct instruction *instruction,
                      struct arena *arena, struct error *err);
int stage_set_shell(struct stage *stage, const struct instruction *instruction, struct arena *arena,
                    struct error *err);
