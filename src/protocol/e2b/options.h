/* Refuses the options of an E2B request that a list does not name.
 *
 * In the list, each option has a space on both sides. An option is ?NAME for a query parameter, and
 * otherwise a path in the body, in which * stands for any key and arrays are passed through. With
 * =VALUE after it, only that value is allowed. A refusal has REASON_BAD_VALUE. */
#pragma once

#include "protocol/api/body.h"

int e2b_check_query_option(const char *options, const char *name, const char *value,
                           struct error *err);
/* A member that is null or empty counts as left out. */
int e2b_check_body_options(const char *options, struct client_body body, struct error *err);
