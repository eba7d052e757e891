/* Commands, and the processes that they become. */
#include <signal.h>

#include "lib/http/sse.h"
#include "protocol/api/ids.h"
#include "server/api/native/events.h"
#include "server/api/native/paging.h"
#include "server/api/native/replies.h"
#include "server/api/native/routes.h"
#include "server/api/native/views.h"
#include "server/api/query.h"

static struct command_view view_command(const struct session_record *session,
                                        const struct attach_token *token, struct arena *arena)
{
    struct command_view view = {
        .session_id = prefixed_id(arena, PROCESS_PREFIX, session->id.text),
        .process_id = prefixed_id(arena, PROCESS_PREFIX, session->process.text),
        .sandbox_id = prefixed_id(arena, SANDBOX_PREFIX, session->sandbox.text),
        .state = "pending",
        .attach = view_attach(token, arena),
        .created_at_ms = session->created_at_ms,
        .updated_at_ms = session->created_at_ms,
        .expires_at_ms = session->expires_at_ms,
    };

    view.attach.url = arena_format(arena, "/v1/sessions/%s/attach", view.session_id);
    view.attach.events_url = arena_format(arena, "/v1/sessions/%s/events", view.session_id);
    return view;
}

static struct process_view view_process(const struct process_info *process, struct arena *arena)
{
    struct process_view view = {
        .process_id = prefixed_id(arena, PROCESS_PREFIX, process->id.text),
        .pid = process->pid,
        .command = process->argv,
        .cwd = process->cwd,
        .user = process->user,
        .pty = process->pty,
        .started_at_ms = process->started_at_ms,
    };

    if (!process->exit)
        return view;
    view.state = "exited";
    view.exit_code = some_integer(process->exit->code);
    view.exit_status = exit_kind_name(process->exit->status);
    view.signal = process->exit->signal;
    view.out_of_memory = some_flag(process->exit->out_of_memory);
    view.ended_at_ms = process->exit->ended_at_ms;
    return view;
}

static int create_command(struct api_request *request, struct error *err)
{
    bool wants_stream = http_field_has(request->http->head, "Accept", SSE_MEDIA_TYPE);
    auto_session_record struct session_record session = {0};
    struct command_body body = {0};
    struct attach_token token;

    if (request_decode(request, command_body_target(&body), err) < 0)
        return error_pass(err);
    if (wants_stream && body.spec.pty)
        return bad_value(err, "pty", "needs a WebSocket; ask for JSON, then open attach.url");

    struct command_request command = {request->sandbox.text, body.spec, body.detach};
    if (control_create_command(request->control, &request->caller, &command, &request->idempotency,
                               &session, &token, err) < 0)
        return error_pass(err);

    struct command_view view = view_command(&session, &token, &request->arena);
    if (wants_stream)
        return native_stream_session(request, &session, &view, err);
    return reply_message(request, 201, command_view_message(&view));
}

static int create_session(struct api_request *request, struct error *err)
{
    auto_session_record struct session_record session = {0};
    struct attach_token token;

    if (control_create_session(request->control, &request->caller, request->sandbox.text,
                               request->object.text, &session, &token, err) < 0)
        return error_pass(err);

    struct command_view view = view_command(&session, &token, &request->arena);
    return reply_message(request, 201, command_view_message(&view));
}

static int list_processes(struct api_request *request, struct error *err)
{
    const struct http_target *target = &request->http->target;
    struct page_request page;
    const char *state;

    if (page_parse(target, "processes", page_position_is_uuid, &page, err) < 0 ||
        query_text(target, "state", &state, err) < 0)
        return error_pass(err);
    if (state && !text_equal(state, "all") && !text_equal(state, "running"))
        return bad_value(err, "state", "must be running or all");

    struct process_list_request wanted = {text_equal(state, "all"), page.after,
                                          (int64_t)page.limit};
    struct process_page found = {0};
    if (control_call(request->control, &request->caller, request->sandbox.text,
                     rpc_process_list(&wanted, &request->arena, &found), err) < 0)
        return error_pass(err);

    struct process_view_page view = {0};
    const char *last = NULL;
    FOR_EACH (process, found.processes) {
        LIST_ADD(&request->arena, &view.data, view_process(process, &request->arena));
        last = process->id.text;
    }
    view.next_cursor = page_cursor(&page, found.more ? last : NULL, &request->arena);
    return reply_message(request, 200, process_view_page_message(&view));
}

static int get_process(struct api_request *request, struct error *err)
{
    struct process_ref wanted = {request->object.text};
    struct process_info process = {0};

    if (control_call(request->control, &request->caller, request->sandbox.text,
                     rpc_process_get(&wanted, &request->arena, &process), err) < 0)
        return error_pass(err);

    struct process_view view = view_process(&process, &request->arena);
    return reply_message(request, 200, process_view_message(&view));
}

static int send_signal(struct api_request *request, int number, struct error *err)
{
    struct process_signal_request wanted = {request->object.text, number};

    if (control_call(request->control, &request->caller, request->sandbox.text,
                     rpc_process_signal(&wanted, NULL, NULL), err) < 0)
        return error_pass(err);
    return reply_ok(request);
}

static int kill_process(struct api_request *request, struct error *err)
{
    return send_signal(request, SIGKILL, err);
}

static int signal_process(struct api_request *request, struct error *err)
{
    struct signal_body body = {0};

    if (request_decode(request, signal_body_target(&body), err) < 0)
        return error_pass(err);
    return send_signal(request, body.signal, err);
}

const struct route native_process_routes[] = {
    {"POST", SANDBOX "/commands", create_command, KEY | BODY, .rights = FOR_SANDBOX},
    {"GET", SANDBOX "/processes", list_processes, .rights = FOR_SANDBOX},
    {"GET", PROCESS, get_process, .rights = FOR_SANDBOX},
    {"POST", PROCESS ":kill", kill_process, .rights = FOR_SANDBOX},
    {"POST", PROCESS ":signal", signal_process, BODY, .rights = FOR_SANDBOX},
    {"POST", PROCESS ":attach", create_session, .rights = FOR_SANDBOX},
    {NULL},
};
