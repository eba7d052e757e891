/* Starts `berth serve` in the background, for a client that finds none. */
#pragma once

#include "lib/base/error.h"

/* Gives the URL of the home's server once there is one; the caller frees it. Of many clients that
 * call this at once, one starts it. A failure quotes what the server said. */
int local_server_start(int home, char **ret_url, struct error *err);
