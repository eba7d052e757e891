/* Making a host ready: berth setup and berth doctor. */
#pragma once

#include "lib/config/config.h"

struct setup_options {
    const char *kernel; /* --kernel FILE: an ELF or bzImage with its drivers built in; or NULL */
    bool rebuild;       /* --rebuild: build again what is there, from today's packages */
    bool unless_shared; /* --unless-shared: do nothing if the bucket is set up */
    const char *btrfs;  /* --btrfs SIZE; or NULL */
    const char *firecracker; /* --firecracker: the path or URL of a binary or a release; or NULL */
    const char *firecracker_sha256; /* of that; or NULL */
};

/* Builds what the home lacks of the guest kernel, the base template and the default boot snapshot.
 * Progress goes to stderr. */
int setup_run(int home, const struct config *config, const struct setup_options *options,
              struct error *err);

/* Prints the findings on stdout. The home need not exist, and is not made. Returns the exit
 * code: 1 if something keeps sandboxes from running, else 0. */
int doctor_run(bool json);

/* Whether the node's folder has the guest kernel and the base template, with their files. */
bool setup_is_done(int node_dir);
