/* Finding and running other programs. No shell is ever involved. */
#pragma once

#include "lib/base/file.h"

/* Finds one of berth's own programs, such as berth-keeper: beside this program, in its build tree,
 * or where it was installed. The caller frees the path. */
int program_find_own(const char *name, char **ret, struct error *err);

/* A program on PATH or in the sbin folders, or NULL. The caller frees it. */
char *program_find(const char *name);

/* Runs argv in dir to its end. Its stdout and stderr are appended to output, if given. A non-zero
 * exit is an error that quotes the end of them. */
int program_run(int dir, const char *const argv[], struct buffer *output, struct error *err);
/* The same with the question as its stdin, and with stderr left as it is. */
int program_ask(const char *const argv[], const char *question, struct buffer *answer,
                struct error *err);
