#pragma once

#include "lib/base/error.h"

/* Installs the node listener's seccomp filter. From then on the process can accept connections and
 * make Unix sockets, but can open no file and start no program. */
int node_listener_filter_calls(struct error *err);
