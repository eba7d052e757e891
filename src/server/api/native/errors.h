/* berth's errors in SPACE's words. */
#pragma once

#include "server/api/request.h"

struct native_error {
    int status;
    const char *code;
    bool retryable;
};

struct native_error native_classify(const struct error *failure);
/* An object of strings, in the order in which clients expect them. */
json_t *native_error_details(struct api_request *request, const struct error *failure);
/* Replies in the flat shape, or in the nested one under /v1/sessions. */
void native_report(struct api_request *request, const struct error *failure);
