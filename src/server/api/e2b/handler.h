/* What the handlers of the E2B dialect have in common: parts of a request, and kinds of reply. */
#pragma once

#include "server/api/router.h"

#define E2B_WAIT_MS (300 * 1000)
#define E2B_PAGE_LIMIT 100

typedef int e2b_handler(struct api_request *request, struct error *err);

/* The path's parameter, with its slashes decoded, in the request's arena. */
char *e2b_parameter(struct api_request *request, size_t index);
/* The query's limit, up to E2B_PAGE_LIMIT. */
int e2b_page_limit(const struct api_request *request, size_t *ret, struct error *err);
/* NULL if the request has no Idempotency-Key. */
const struct idempotency *e2b_idempotency(const struct api_request *request);

/* Runs an action that fills the struct of result, and replies with that. A repeat under the same
 * Idempotency-Key gets the first result. */
typedef int e2b_once_action(struct api_request *request, void *result, struct error *err);
int e2b_reply_once(struct api_request *request, int status, e2b_once_action *action,
                   struct message result, struct error *err);
int e2b_no_content(struct api_request *request);

/* Fails unless the operation has succeeded. */
int e2b_require_success(const struct operation_record *operation, struct error *err);
/* The HTTP status of a failure. */
int e2b_status(const struct error *failure);
void e2b_report(struct api_request *request, const struct error *failure);
