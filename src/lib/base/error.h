/* Functions that can fail return a negative errno and fill a struct error. Each layer adds what it
 * knows; the top reports once. docs/protocols.md lists the codes and reasons that callers act on.
 */
#pragma once

#include <errno.h>

struct error {
    int code;        /* a positive errno */
    char reason[48]; /* a stable word for programs, or empty */
    char text[768];  /* the cause and the way out, for people */
};

enum error_style {
    ERROR_SYSTEM,
    ERROR_PLAIN,
    ERROR_CONTEXT
};

__attribute__((format(printf, 5, 6))) int error_format(struct error *err, enum error_style style,
                                                       int code, const char *reason,
                                                       const char *format, ...);

/* Lets compilers and analysers see that a failure is never mistaken for success. */
static inline int error_result(int result)
{
    return result < 0 ? result : -EIO;
}

/* A system call failed: "<text>: <strerror>". */
#define error_set(err, code, ...)                                                                  \
    error_result(error_format(err, ERROR_SYSTEM, code, "", __VA_ARGS__))

/* The text says it all. */
#define error_say(err, code, ...)                                                                  \
    error_result(error_format(err, ERROR_PLAIN, code, "", __VA_ARGS__))

/* As error_say, with a reason for programs. */
#define error_refuse(err, code, reason, ...)                                                       \
    error_result(error_format(err, ERROR_PLAIN, code, reason, __VA_ARGS__))

/* Puts "<text>: " in front, and keeps the code and the reason. */
#define error_wrap(err, ...) error_result(error_format(err, ERROR_CONTEXT, 0, "", __VA_ARGS__))

/* The return value that passes an error on unchanged. */
static inline int error_pass(const struct error *err)
{
    return error_result(-err->code);
}
