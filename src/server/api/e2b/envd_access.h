/* Who may call envd: the holder of a sandbox's access token, or of a URL that was signed with it.
 */
#pragma once

#include "server/api/e2b/handler.h"

/* Sets the request's caller, and for a signed URL also its sandbox. */
int envd_check_access(struct api_request *request, struct error *err);
