/* A sandbox's network namespace. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/namespaces.h"

/* Makes one that has the tap and the redirect to the gateway, and nothing else. */
int network_make_namespaces(struct namespaces *ret, struct error *err);
