/* Readers of options' values for the members of a request. Each checks what JSON or the API could
 * not take, and leaves its result alone if the option was not given. */
#pragma once

#include "cli/terminal/arguments.h"
#include "lib/base/text_list.h"

/* Reads the option's last value. */
int option_read_text(const struct arguments *arguments, const char *option, const char **ret,
                     struct error *err);
/* Appends each of the option's values. */
int option_read_list(const struct arguments *arguments, const char *option, struct arena *arena,
                     struct text_list *into, struct error *err);
/* Adds each KEY=VALUE. A KEY alone takes its value from this process's environment. */
int option_read_variables(const struct arguments *arguments, const char *option,
                          struct arena *arena, struct text_map *into, struct error *err);
/* Reads a whole number above 0. For the error, unit is "" or such as " of MiB". */
int option_read_count(const struct arguments *arguments, const char *option, const char *unit,
                      int64_t *ret, struct error *err);
int option_read_duration(const struct arguments *arguments, const char *option, int64_t *ret_ms,
                         struct error *err);

/* Reads a time such as 30s, 5m, 1.5h or 2d. A bare number is seconds. what names it in an error. */
int parse_time_span(const char *what, const char *text, double *ret_ms, struct error *err);
/* The same for a request, where only what the API takes will do. */
int parse_duration(const char *what, const char *text, int64_t *ret_ms, struct error *err);
