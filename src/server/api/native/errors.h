/* Turns berth's errors into the statuses, codes and details of the SPACE API. */
#pragma once

#include "protocol/api/errors.h"
#include "server/api/request.h"

struct native_error {
    int status;
    const char *code;
    bool retryable;
};

struct native_error native_classify(const struct error *failure);
/* They borrow from the failure and from the arena. */
struct error_details native_error_details(const struct api_request *request,
                                          const struct error *failure, struct arena *arena);
/* Replies in the flat shape, or in the nested one under /v1/sessions. */
void native_report(struct api_request *request, const struct error *failure);
