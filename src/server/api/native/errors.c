#include "server/api/native/errors.h"

#include "lib/base/log.h"
#include "protocol/reasons.h"
#include "server/api/native/ids.h"
#include "server/control/resources/sandboxes.h"

#define RETRY true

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
        return (struct native_error){503, "capacity_unavailable", RETRY};
    if (failure->code == ETIMEDOUT || failure->code == ECONNRESET)
        return (struct native_error){503, "service_unavailable", RETRY};
    return (struct native_error){500, "internal"};
}

static void add_way_to_wake(struct api_request *request, json_t *details)
{
    const char *id =
        request->sandbox.text[0] ? request->sandbox.text : request->session.sandbox.text;
    enum sandbox_state state = control_state_of(request->control, &request->caller, id);
    bool is_stopped = state == SANDBOX_STOPPED || state == SANDBOX_STOPPING;

    json_object_set_new(details, "state", json_string(sandbox_state_name(state)));
    if (state != SANDBOX_FAILED && state != SANDBOX_DELETING && state != SANDBOX_DELETED)
        json_object_set_new(details, "wake",
                            json_sprintf("POST /v1/sandboxes/" SANDBOX_PREFIX "%s:%s", id,
                                         is_stopped ? "start" : "wake"));
}

json_t *native_error_details(struct api_request *request, const struct error *failure)
{
    const char *reason = failure->reason;
    json_t *details = json_object();

    if (text_equal(reason, "bad_value") || text_equal(reason, "wrong_shape"))
        json_object_set_new(details, "field",
                            json_from_bytes(bytes_of(failure->text, strcspn(failure->text, " :"))));
    else if (text_equal(reason, "guest_path"))
        json_object_set_new(details, "resource", json_string("path"));
    else if (*reason)
        json_object_set_new(details, "reason", json_from_bytes(bytes_of_text(reason)));
    if (text_equal(reason, "sandbox_not_running"))
        add_way_to_wake(request, details);
    return details;
}

static json_t *flat_shape(const struct api_request *request, struct native_error meaning,
                          json_t *message, json_t *details)
{
    json_t *pairs = json_array(), *value;
    const char *key;

    json_object_foreach (details, key, value)
        json_array_append_new(pairs, json_pack("{s:s, s:O}", "key", key, "value", value));
    return json_pack("{s:s, s:O, s:s, s:b, s:o}", "code", meaning.code, "message", message,
                     "request_id", request->id, "retryable", meaning.retryable, "details", pairs);
}

static json_t *nested_shape(const struct error *failure, struct native_error meaning,
                            json_t *message, json_t *details)
{
    const char *code = error_is(failure, REASON_NOT_READY) ? "not_ready"
                       : meaning.status == 503             ? "service_unavailable"
                                                           : meaning.code;

    return json_pack("{s:{s:s, s:O, s:b, s:O*}}", "error", "code", code, "message", message,
                     "retryable", meaning.retryable, "details",
                     json_object_size(details) ? details : NULL);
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
    auto_json json_t *message = json_from_bytes(bytes_of_text(failure->text));
    auto_json json_t *details = native_error_details(request, failure);

    if (meaning.status == 500)
        log_error("%s", failure->text);
    if (meaning.status == 401)
        http_add_field(request->http, "WWW-Authenticate", "Bearer");
    if (meaning.status == 429 || meaning.status == 503)
        http_add_field(request->http, "Retry-After", "2");
    (void)reply_json(request, meaning.status,
                     text_starts_with(request->path, "/v1/sessions/")
                         ? nested_shape(failure, meaning, message, details)
                         : flat_shape(request, meaning, message, details));
}
