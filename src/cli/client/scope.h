/* On cgroup v2 a program can limit its children only from a cgroup that it has to itself. One that
 * a shell starts shares the shell's, but systemd can give it a scope. */
#pragma once

#include <stdbool.h>

#define SCOPE_WORDS 7

/* The words to put before a command, which then runs in a new scope under the same pid. False if
 * systemd gives none here. */
bool scope_prefix(const char *ret[SCOPE_WORDS]);
