/* An E2B client requests a build, uploads its files, starts it and then polls it. The files wait in
 * the build cache. */
#pragma once

#include "server/api/e2b/handler.h"

/* Identifies the caller of e2b_upload by the signature in its URL. */
int e2b_check_upload_token(struct api_request *request, struct error *err);

e2b_handler e2b_request_build, e2b_offer_upload, e2b_upload, e2b_start_build, e2b_build_status;
