#include "server/api/native/errors.h"

#include "lib/base/log.h"
#include "server/api/native/ids.h"
#include "server/control/resources/sandboxes.h"

#define RETRY true

static const struct {
    const char *reason;
    struct native_error meaning;
} meanings[] = {
    {"bad_request", {400, "invalid_request"}},
    {"bad_value", {400, "invalid_request"}},
    {"bad_size", {400, "invalid_request"}},
    {"bad_command", {400, "invalid_request"}},
    {"unknown_user", {400, "invalid_request"}},
    {"unknown_action", {400, "invalid_request"}},
    {"bad_image", {400, "invalid_request"}},
    {"bad_dockerfile", {400, "invalid_request"}},
    {"build_failed", {400, "invalid_request"}},
    {"start_failed", {412, "failed_precondition"}},
    {"image_not_found", {404, "not_found"}},
    {"registry_unauthorized", {403, "forbidden"}},
    {"registry_failed", {502, "upstream_error"}},
    {"wrong_method", {405, "invalid_request"}},
    {"request_timeout", {408, "invalid_request", RETRY}},
    {"body_too_large", {413, "invalid_request"}},
    {"not_json", {415, "invalid_request"}},
    {"wrong_shape", {422, "invalid_request"}},
    {"head_too_large", {431, "invalid_request"}},
    {"unauthorized", {401, "unauthorized"}},
    {"command_not_executable", {403, "forbidden"}},
    {"port_closed", {403, "forbidden"}},
    {"forbidden", {403, "forbidden"}},
    {"port_unreachable", {502, "upstream_error"}},
    {"bad_gateway", {502, "upstream_error"}},
    {"no_route", {404, "not_found"}},
    {"not_supported", {404, "not_found"}},
    {"sandbox_not_found", {404, "not_found"}},
    {"operation_not_found", {404, "not_found"}},
    {"session_not_found", {404, "not_found"}},
    {"process_not_found", {404, "not_found"}},
    {"snapshot_not_found", {404, "not_found"}},
    {"policy_not_found", {404, "not_found"}},
    {"secret_not_found", {404, "not_found"}},
    {"project_not_found", {404, "not_found"}},
    {"token_not_found", {404, "not_found"}},
    {"volume_not_found", {404, "not_found"}},
    {"template_not_found", {404, "not_found"}},
    {"command_not_found", {404, "not_found"}},
    {"idempotency_conflict", {409, "idempotency_conflict"}},
    {"session_ended", {409, "conflict"}},
    {"sandbox_not_running", {409, "conflict"}},
    {"wrong_state", {409, "conflict"}},
    {"canceled", {409, "conflict"}},
    {"name_taken", {409, "conflict"}},
    {"volume_in_use", {409, "conflict"}},
    {"writable_volume", {409, "conflict"}},
    {"setup_running", {409, "conflict", RETRY}},
    {"operation_pending", {409, "conflict", RETRY}},
    {"already_attached", {409, "conflict", RETRY}},
    {"template_release_not_found", {412, "failed_precondition"}},
    {"agent_too_old", {412, "failed_precondition"}},
    {"snapshot_damaged", {412, "failed_precondition"}},
    {"snapshot_failed", {412, "failed_precondition"}},
    {"snapshot_mismatch", {412, "failed_precondition"}},
    {"file_exists", {412, "failed_precondition"}},
    {"policy_changed", {412, "failed_precondition"}},
    {"reference_in_use", {412, "failed_precondition"}},
    {"volume_changed", {412, "failed_precondition"}},
    {"volume_damaged", {412, "failed_precondition"}},
    {"over_quota", {429, "quota_exceeded"}},
    {"not_set_up", {412, "failed_precondition"}},
    {"too_many", {429, "rate_limited", RETRY}},
    {"no_capacity", {503, "capacity_unavailable", RETRY}},
    {"host_disk_full", {503, "capacity_unavailable", RETRY}},
    {"not_ready", {503, "service_unavailable", RETRY}},
    {"node_unavailable", {503, "service_unavailable", RETRY}},
    {"store_unavailable", {503, "service_unavailable", RETRY}},
    {"bucket_unavailable", {503, "service_unavailable", RETRY}},
    {"fenced", {503, "service_unavailable", RETRY}},
    {"node_lost", {409, "conflict"}},
    {"node_not_found", {404, "not_found"}},
    {"orphan_not_found", {404, "not_found"}},
    {"wrong_host", {412, "failed_precondition"}},
    {"bucket_damaged", {412, "failed_precondition"}},
    {"state_not_found", {412, "failed_precondition"}},
    {"disconnected", {503, "service_unavailable", RETRY}},
    {"shutting_down", {503, "service_unavailable", RETRY}},
    {"overloaded", {503, "service_unavailable", RETRY}},
};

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
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (text_equal(failure->reason, meanings[i].reason))
            return meanings[i].meaning;
    if (text_equal(failure->reason, "guest_path"))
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
    const char *code = text_equal(failure->reason, "not_ready") ? "not_ready"
                       : meaning.status == 503                  ? "service_unavailable"
                                                                : meaning.code;

    return json_pack("{s:{s:s, s:O, s:b, s:O*}}", "error", "code", code, "message", message,
                     "retryable", meaning.retryable, "details",
                     json_object_size(details) ? details : NULL);
}

static bool is_unknown_action(const struct api_request *request, const struct error *failure)
{
    return text_equal(failure->reason, "no_route") &&
           text_starts_with(request->path, "/v1/sandboxes/") &&
           strchr(strrchr(request->path, '/'), ':');
}

void native_report(struct api_request *request, const struct error *failure)
{
    struct error reworded;

    if (is_unknown_action(request, failure)) {
        (void)error_refuse(&reworded, EINVAL, "unknown_action",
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
