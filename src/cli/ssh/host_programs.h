/* sftp, scp, rsync and git each start a program of theirs at the far end. If the image lacks that,
 * this machine's is copied to the guest's memory, with its loader and libraries, so that it runs in
 * any image. */
#pragma once

#include "cli/client/client.h"

#define HOST_PROGRAMS_FOLDER "/run/berth/lent"
#define HOST_PROGRAMS_ON_PATH "export PATH=\"$PATH:" HOST_PROGRAMS_FOLDER "/bin\""

/* Returns 1 if the command begins with such a program, which HOST_PROGRAMS_ON_PATH then finds. */
int host_program_provide(struct client *client, const char *sandbox, const char *command,
                         struct error *err);
