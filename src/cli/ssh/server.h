/* An SSH server for one connection, which ssh starts on the user's own machine as its ProxyCommand.
 * It turns sessions into commands of the API, and forwards into port sessions. So the guest needs
 * no sshd and no network, and it never speaks SSH to the user's client. */
#pragma once

#include "lib/base/error.h"

/* This login name stands for the sandbox's default user. */
#define SSH_DEFAULT_USER "berth"

/* Serves stdin and stdout until the client leaves. Whoever started this process has the token, so
 * it asks for no other proof. */
int ssh_serve(const char *sandbox, struct error *err);
