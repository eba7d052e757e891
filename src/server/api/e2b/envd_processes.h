/* envd's calls about commands and terminals, which E2B knows by their pids. */
#pragma once

#include "server/api/e2b/handler.h"

/* If the route of envd_send_input has a variant, it closes stdin. */
e2b_handler envd_start, envd_connect, envd_list_processes, envd_send_input, envd_signal,
    envd_resize;
