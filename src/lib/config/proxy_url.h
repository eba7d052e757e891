/* The URL of the operator's HTTP proxy. */
#pragma once

#include "protocol/codec/json.h"

/* {host, port, authorization?}, as lib/upstream/proxy.h takes it; NULL if it is no such URL. */
json_t *proxy_url_parse(const char *text);
