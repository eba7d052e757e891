#include <signal.h>

#include "lib/http/sse.h"
#include "protocol/api/input_json.h"
#include "server/api/native/bodies.h"
#include "server/api/native/events.h"
#include "server/api/native/handlers.h"
#include "server/api/native/paging.h"
#include "server/api/native/views.h"
#include "server/api/query.h"

int native_create_command(struct api_request *request, struct error *err)
{
    bool wants_stream = http_field_has(request->http->head, "Accept", SSE_MEDIA_TYPE);
    auto_session_record struct session_record session = {0};
    auto_json json_t *start = NULL;
    struct attach_token token;
    bool detach;

    if (native_parse_command(request->body, &start, &detach, err) < 0)
        return error_pass(err);
    if (wants_stream && json_object_get(start, "pty"))
        return bad_value(err, "pty", "needs a WebSocket; ask for JSON, then open attach.url");

    struct command_request command = {request->sandbox.text, start, detach};
    if (control_create_command(request->control, &request->caller, &command, &request->idempotency,
                               &session, &token, err) < 0)
        return error_pass(err);
    auto_json json_t *view = view_command(&session, &token);
    if (wants_stream)
        return native_stream_session(request, &session, view, err);
    return reply_json(request, 201, take_pointer(view));
}

int native_create_session(struct api_request *request, struct error *err)
{
    auto_session_record struct session_record session = {0};
    struct attach_token token;

    if (control_create_session(request->control, &request->caller, request->sandbox.text,
                               request->object.text, &session, &token, err) < 0)
        return error_pass(err);
    return reply_json(request, 201, view_command(&session, &token));
}

int native_list_processes(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    struct page_request page;
    const char *state;

    if (page_parse(target, "processes", page_position_is_uuid, &page, err) < 0 ||
        query_text(target, "state", &state, err) < 0)
        return error_pass(err);
    if (state && !text_equal(state, "all") && !text_equal(state, "running"))
        return bad_value(err, "state", "must be running or all");

    auto_json json_t *arguments = json_pack("{s:b, s:s*, s:i}", "all", text_equal(state, "all"),
                                            "after", page.after, "limit", (int)page.limit);
    auto_json json_t *found = NULL;
    if (control_call(request->control, &request->caller, request->sandbox.text, "process.list",
                     arguments, &found, err) < 0)
        return error_pass(err);

    json_t *items = json_array(), *process;
    const char *last = NULL;
    size_t index;
    json_array_foreach (json_object_get(found, "processes"), index, process) {
        json_array_append_new(items, view_process(process));
        last = json_get_text(process, "process", NULL);
    }
    return page_reply(request, &page, items, json_get_flag(found, "more", false) ? last : NULL);
}

int native_get_process(struct api_request *request, struct error *err)
{
    auto_json json_t *arguments = json_pack("{s:s}", "process", request->object.text);
    auto_json json_t *process = NULL;

    if (control_call(request->control, &request->caller, request->sandbox.text, "process.get",
                     arguments, &process, err) < 0)
        return error_pass(err);
    return reply_json(request, 200, view_process(process));
}

static int send_signal(struct api_request *request, int number, struct error *err)
{
    auto_json json_t *arguments =
        json_pack("{s:s, s:i}", "process", request->object.text, "signal", number);

    if (control_call(request->control, &request->caller, request->sandbox.text, "process.signal",
                     arguments, NULL, err) < 0)
        return error_pass(err);
    return reply_json(request, 200, json_pack("{s:b}", "ok", true));
}

int native_kill(struct api_request *request, struct error *err)
{
    return send_signal(request, SIGKILL, err);
}

int native_signal(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    int64_t number = input_integer(&input, "signal", 1, SIGNAL_LIMIT, 0);

    input_require(&input, "signal");
    return input_result(&input) < 0 ? error_pass(err) : send_signal(request, (int)number, err);
}
