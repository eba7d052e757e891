/* The home's setup/ folder, where downloads and unpublished products wait, and the script
 * berth-setup that works in it. */
#pragma once

#include "lib/base/file.h"

struct setup_folder {
    int home;
    int lock;
    int work; /* what a step makes appears here */
    const char *mirror;
};

#define auto_setup_folder __attribute__((cleanup(setup_folder_close)))

/* Waits for any other setup of this home. ret can be closed after a failure too. */
int setup_folder_open(int home, const char *mirror, struct setup_folder *ret, struct error *err);
/* Runs a step of the script, unless an earlier run left its product. */
int setup_folder_make(struct setup_folder *folder, const char *step, const char *product,
                      struct error *err);
/* Removes the folder and all in it. */
int setup_folder_clear(struct setup_folder *folder, struct error *err);
void setup_folder_close(struct setup_folder *folder);
