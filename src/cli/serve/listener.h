#pragma once

#include "lib/base/error.h"

/* A non-blocking TCP listener, and its URL for the caller to free. With no setting, or with port 0,
 * last_port is tried first, so that clients find a restarted server where it was. */
int listener_open(const char *setting, int last_port, char **ret_url, struct error *err);
