/* The URL of the operator's HTTP proxy. */
#pragma once

#include "protocol/policy/sandbox_policy.h"

/* NULL if the text is no such URL. */
const struct upstream_proxy *proxy_url_parse(const char *text, struct arena *arena);
