/* Everything needed to start a command: its request, combined with its user's account and the
 * sandbox's environment. */
#pragma once

#include "guest/account.h"
#include "lib/base/bytes.h"

/* Ends with NULL, as execve wants it. */
struct texts {
    char **items;
    size_t count;
};

struct plan {
    struct account account;
    struct texts argv;
    struct texts env;
    struct texts programs; /* the paths to try, in order */
    char *cwd;
};

#define auto_plan __attribute__((cleanup(plan_free)))

/* Starts from a zeroed plan, which needs freeing after a failure too. */
int plan_make(struct bytes request, struct plan *plan, struct error *err);
void plan_free(struct plan *plan);
