/* The home's setup/ folder, where downloads and unpublished products wait, and the script
 * berth-setup that works in it. */
#pragma once

#include "lib/base/file.h"

struct workshop {
    int home;
    int lock;
    int work; /* what a step makes appears here */
    const char *mirror;
};

#define auto_workshop __attribute__((cleanup(workshop_close)))

/* Waits for any other setup of this home. ret can be closed after a failure too. */
int workshop_open(int home, const char *mirror, struct workshop *ret, struct error *err);
/* Runs a step of the script, unless an earlier run left its product. */
int workshop_make(struct workshop *shop, const char *step, const char *product, struct error *err);
/* Removes the folder and all in it. */
int workshop_clear(struct workshop *shop, struct error *err);
void workshop_close(struct workshop *shop);
