/* Replies that many routes share. Each returns 0, so that a handler can end with it. */
#pragma once

#include "server/api/request.h"

/* 200 with {"ok": true}. */
int reply_ok(struct api_request *request);
/* 202 with the handle of an operation on a sandbox. */
int reply_handle(struct api_request *request, const struct operation_record *operation);
int reply_operation(struct api_request *request, int status,
                    const struct operation_record *operation);
