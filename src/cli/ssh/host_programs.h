/* sftp, scp, rsync and git each start a program of their own at the far end. If the image lacks
 * that program, this machine's is copied into the guest's memory, with its loader and libraries so
 * that it runs in any image. */
#pragma once

#include "cli/client/client.h"

#define HOST_PROGRAMS_FOLDER "/run/berth/lent"
#define HOST_PROGRAMS_ON_PATH "export PATH=\"$PATH:" HOST_PROGRAMS_FOLDER "/bin\""

/* If the command begins with such a program, this makes sure that the guest has it and returns 1.
 * The shell then finds it after HOST_PROGRAMS_ON_PATH. */
int host_program_provide(struct client *client, const char *sandbox, const char *command,
                         struct error *err);
