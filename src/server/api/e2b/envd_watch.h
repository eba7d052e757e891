/* The changes in a folder: as a stream, or held by the node for a client that polls. */
#pragma once

#include "server/api/e2b/handler.h"

/* If the route of envd_poll_watcher has a variant, it removes the watcher. */
e2b_handler envd_watch, envd_create_watcher, envd_poll_watcher;
