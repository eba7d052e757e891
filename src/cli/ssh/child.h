/* What a channel's child process does, on its standard streams. */
#pragma once

#include "lib/base/text_list.h"

#define SFTP_COMMAND "berth-sftp-server"
#define EXIT_SSH_FAILURE 255

struct ssh_job {
    const char *sandbox;
    char *user;    /* or NULL */
    int port;      /* the port to connect stdin and stdout to, or 0 for a session */
    char *command; /* NULL for a shell */
    struct text_map variables;
    bool has_terminal;
    char *terminal_type;
};

/* Reports a failure itself, and returns the exit code. */
int ssh_job_run(const struct ssh_job *job);
