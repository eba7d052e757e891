/* Commands, their options, and the parser of a command line. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/memory.h"

#define EXIT_TIMEOUT 124
#define EXIT_OWN_FAILURE 125
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALED(number) (128 + (number))

#define ANY_NUMBER SIZE_MAX

/* Tables of options, and of commands, end with an entry that has no name. */
struct option_rule {
    const char *name;
    char letter;       /* or 0 */
    const char *value; /* its name in the help; NULL for a switch */
    const char *help;
};

struct given_option {
    const struct option_rule *rule;
    const char *value;
};

/* The strings are borrowed from argv. */
struct arguments {
    struct given_option *options;
    size_t option_count;
    const char **operands; /* ends with NULL */
    size_t operand_count;
    bool wants_help;
};

struct command {
    const char *name; /* one word or two */
    const char *synopsis;
    const char *summary;
    const char *details;
    const struct option_rule *options[3];
    size_t min_operands;
    size_t max_operands;
    /* The position, from 1, of the operand that names a guest's program. No option of berth's
     * follows it. */
    size_t program_operand;
    /* Returns the exit code, or fails. */
    int (*run)(const struct arguments *arguments, struct error *err);
};

#define auto_arguments __attribute__((cleanup(arguments_free)))

/* words follow the command's name and end with NULL. Free the result even after a failure. */
int arguments_parse(const struct command *command, const char *const *words, struct arguments *ret,
                    struct error *err);
void arguments_free(struct arguments *arguments);

/* Returns the last value given, "" for a switch, or NULL. */
const char *option_value(const struct arguments *arguments, const char *name);
/* Returns each value in turn, and then NULL. position starts at 0. */
const char *option_next(const struct arguments *arguments, const char *name, size_t *position);

static inline bool option_given(const struct arguments *arguments, const char *name)
{
    return option_value(arguments, name) != NULL;
}
