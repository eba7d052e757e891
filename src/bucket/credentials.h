#pragma once

#include "base/error.h"
#include "policy/secrets.h"

/* These fill value, aws_key_id and aws_session_token. No error quotes its input. */

/* Lines of NAME=VALUE with the names of the AWS variables, in either case. That covers AWS's own
 * credentials file, of which only the first profile is read. */
int credentials_parse(struct bytes text, struct secret *pair, struct error *err);
int credentials_from_environment(struct secret *pair, struct error *err);
void credentials_free(struct secret *pair);
