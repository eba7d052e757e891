/* SPACE's two large request bodies, checked against its limits. No I/O. */
#pragma once

#include "control/sandboxes.h"

#define TERMINAL_SIZE_LIMIT 65535
#define SIGNAL_LIMIT 64

/* The result borrows from the body, but for its rules, which the caller releases. */
int space_parse_create(const json_t *body, struct sandbox_request *ret, struct error *err);
/* ret_start is the arguments of process.start. */
int space_parse_command(const json_t *body, json_t **ret_start, bool *ret_detach,
                        struct error *err);
