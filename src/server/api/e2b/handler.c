#include "server/api/e2b/handler.h"

#include "lib/base/log.h"
#include "protocol/e2b/errors.h"
#include "server/api/native/errors.h"

char *e2b_parameter(struct api_request *request, size_t index)
{
    char *text = arena_text_of_bytes(&request->arena, request->parameters[index]);

    for (char *at = text; (at = strcasestr(at, "%2F"));) {
        *at++ = '/';
        memmove(at, at + 2, strlen(at + 2) + 1);
    }
    return text;
}

int e2b_page_limit(const struct api_request *request, size_t *ret, struct error *err)
{
    const char *text = http_query(&request->http->target, "limit");
    int64_t limit = E2B_PAGE_LIMIT;

    if (text && !text_to_integer(text, 1, INT64_MAX, &limit))
        return bad_value(err, "limit", "must be 1 or more");
    *ret = min_size(limit, E2B_PAGE_LIMIT);
    return 0;
}

const struct idempotency *e2b_idempotency(const struct api_request *request)
{
    return request->idempotency.key ? &request->idempotency : NULL;
}

struct once {
    struct api_request *request;
    e2b_once_action *action;
    void *result;
};

static int run_once(void *context, struct error *err)
{
    const struct once *once = context;

    return once->action(once->request, once->result, err);
}

int e2b_reply_once(struct api_request *request, int status, e2b_once_action *action,
                   struct message result, struct error *err)
{
    struct once once = {request, action, result.value};

    if (control_once(request->control, &request->caller, e2b_idempotency(request), run_once, &once,
                     &request->arena, result, err) < 0)
        return error_pass(err);
    return reply_message(request, status, result);
}

int e2b_no_content(struct api_request *request)
{
    http_reply(request->http, 204, NULL, bytes_of(NULL, 0));
    return 0;
}

int e2b_require_success(const struct operation_record *operation, struct error *err)
{
    if (operation->state == OPERATION_SUCCEEDED)
        return 0;
    if (!operation_has_ended(operation))
        return error_refuse(err, EAGAIN, REASON_REQUEST_TIMEOUT, "it is still in progress");
    *err = operation->failure;
    return error_pass(err);
}

int e2b_status(const struct error *failure)
{
    int status = native_classify(failure).status;

    /* A lack of capacity is no 503 here, because the SDKs repeat a 503 by themselves, even for a
     * create. */
    return error_is(failure, REASON_NO_CAPACITY)                             ? 429
           : error_is(failure, REASON_TEMPLATE_RELEASE_NOT_FOUND)            ? 404
           : error_is(failure, REASON_GUEST_PATH) && failure->code == ENOSPC ? 507
           : status == 412 || status == 415 || status == 422                 ? 400
                                                                             : status;
}

void e2b_report(struct api_request *request, const struct error *failure)
{
    int status = e2b_status(failure);

    if (status == 500)
        log_error("%s", failure->text);
    (void)reply_message(request, status,
                        e2b_error_message(&(struct e2b_error){status, failure->text}));
}
