/* A sandbox's logs, which in berth are the events of its lifecycle. */
#pragma once

#include "server/api/e2b/handler.h"

/* If its route has a variant, it answers as version 2 of the API does. */
e2b_handler e2b_logs;
