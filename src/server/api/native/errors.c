#include "server/api/native/errors.h"

#include "lib/base/log.h"
#include "protocol/api/ids.h"
#include "protocol/reasons.h"
#include "server/control/resources/sandboxes.h"

/* The guest chose this errno, so no value of it is the server's fault. */
static struct native_error classify_guest_path(int code)
{
    switch (code) {
    case ENOENT:
        return (struct native_error){404, "not_found"};
    case EACCES:
    case EPERM:
    case EROFS:
        return (struct native_error){403, "forbidden"};
    case ENOSPC:
    case EDQUOT:
        return (struct native_error){412, "failed_precondition"};
    case EEXIST:
    case ENOTEMPTY:
    case EISDIR:
    case ENOTDIR:
    case EBUSY:
    case ETXTBSY:
    case ELOOP:
    case EXDEV:
        return (struct native_error){409, "conflict"};
    default:
        return (struct native_error){400, "invalid_request"};
    }
}

struct native_error native_classify(const struct error *failure)
{
    const struct reason *known = reason_find(failure->reason);

    if (known && known->http_status)
        return (struct native_error){known->http_status, known->api_code, known->flags & RETRYABLE};
    if (error_is(failure, REASON_GUEST_PATH))
        return classify_guest_path(failure->code);
    if (failure->code == ENOSPC || failure->code == EDQUOT)
        return (struct native_error){503, "capacity_unavailable", .retryable = true};
    if (failure->code == ETIMEDOUT || failure->code == ECONNRESET)
        return (struct native_error){503, "service_unavailable", .retryable = true};
    return (struct native_error){500, "internal"};
}

static void add_way_to_wake(const struct api_request *request, struct error_details *details,
                            struct arena *arena)
{
    const char *id =
        request->sandbox.text[0] ? request->sandbox.text : request->session.sandbox.text;
    enum sandbox_state state = control_state_of(request->control, &request->caller, id);
    bool is_stopped = state == SANDBOX_STOPPED || state == SANDBOX_STOPPING;

    details->state = sandbox_state_name(state);
    if (state != SANDBOX_FAILED && state != SANDBOX_DELETING && state != SANDBOX_DELETED)
        details->wake = arena_format(arena, "POST /v1/sandboxes/" SANDBOX_PREFIX "%s:%s", id,
                                     is_stopped ? "start" : "wake");
}

struct error_details native_error_details(const struct api_request *request,
                                          const struct error *failure, struct arena *arena)
{
    struct error_details details = {0};

    if (error_is(failure, REASON_BAD_VALUE) || error_is(failure, REASON_WRONG_SHAPE))
        details.field =
            arena_text_of_bytes(arena, bytes_of(failure->text, strcspn(failure->text, " :")));
    else if (error_is(failure, REASON_GUEST_PATH))
        details.resource = "path";
    else if (*failure->reason)
        details.reason = failure->reason;
    if (error_is(failure, REASON_SANDBOX_NOT_RUNNING))
        add_way_to_wake(request, &details, arena);
    return details;
}

static const char *nested_code(const struct error *failure, struct native_error meaning)
{
    if (error_is(failure, REASON_NOT_READY))
        return "not_ready";
    return meaning.status == 503 ? "service_unavailable" : meaning.code;
}

static bool is_unknown_action(const struct api_request *request, const struct error *failure)
{
    return error_is(failure, REASON_NO_ROUTE) &&
           text_starts_with(request->path, "/v1/sandboxes/") &&
           strchr(strrchr(request->path, '/'), ':');
}

void native_report(struct api_request *request, const struct error *failure)
{
    struct error reworded;

    if (is_unknown_action(request, failure)) {
        (void)error_refuse(&reworded, EINVAL, REASON_UNKNOWN_ACTION,
                           "no such action after the colon; /openapi.json lists them");
        failure = &reworded;
    }

    struct native_error meaning = native_classify(failure);
    struct error_details details = native_error_details(request, failure, &request->arena);
    struct error_view flat = {meaning.code, failure->text, request->id, meaning.retryable, details};
    struct nested_error_view nested = {
        {nested_code(failure, meaning), failure->text, meaning.retryable, details}};

    if (meaning.status == 500)
        log_error("%s", failure->text);
    if (meaning.status == 401)
        http_add_field(request->http, "WWW-Authenticate", "Bearer");
    if (meaning.status == 429 || meaning.status == 503)
        http_add_field(request->http, "Retry-After", "2");
    (void)reply_message(request, meaning.status,
                        text_starts_with(request->path, "/v1/sessions/")
                            ? nested_error_view_message(&nested)
                            : error_view_message(&flat));
}
