/* Making and changing sandboxes. */
#pragma once

#include "server/api/e2b/handler.h"

/* The variant of e2b_create's route is its default timeout in seconds. */
e2b_handler e2b_create, e2b_connect, e2b_kill, e2b_set_timeout, e2b_pause, e2b_fork,
    e2b_update_network;
