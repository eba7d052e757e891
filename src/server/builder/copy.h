/* Sends files into a stage's VM as one tar stream. They come from the build's context, from text or
 * from another stage. */
#pragma once

#include "protocol/images/step_key.h"
#include "server/builder/stage.h"

struct copy_plan {
    struct copy_spec spec;
    /* What --from names, or NULL for the context. The planner of an instruction gives the name, and
     * its caller builds that stage and sets from. */
    const char *from_name;
    struct stage *from;
};

/* Gives all that decides the copy's result, for its step's key. The result borrows the plan. */
int copy_describe(struct stage *stage, const struct copy_plan *plan, struct copy_inputs *ret,
                  struct error *err);
int copy_perform(struct stage *stage, const struct copy_plan *plan, struct error *err);
/* owner may be NULL. */
int copy_make_folder(struct stage *stage, const char *path, const char *owner, int64_t mode,
                     struct error *err);
/* If text is NULL, *ret stays as it is. */
int copy_parse_mode(const char *text, int64_t *ret, struct error *err);
