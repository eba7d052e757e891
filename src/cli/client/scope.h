/* Runs a command in a systemd scope. On cgroup v2 a program can limit its children only from a
 * cgroup that it has to itself, and a program that a shell starts shares the shell's. */
#pragma once

#include <stdbool.h>

#define SCOPE_WORDS 7

/* Gives the words to put before a command, which then runs in a new scope under the same pid.
 * Returns false if systemd offers no scope here. */
bool scope_prefix(const char *ret[SCOPE_WORDS]);
