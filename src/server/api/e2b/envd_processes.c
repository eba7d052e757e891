#include "server/api/e2b/envd_processes.h"

#include <poll.h>
#include <signal.h>

#include "lib/base/base64.h"
#include "protocol/e2b/envd_processes.h"
#include "protocol/e2b/loose_body.h"
#include "server/api/e2b/connect.h"
#include "server/api/e2b/envd_guest.h"
#include "server/api/process_stdin.h"
#include "server/control/resources/guest_calls.h"

#define INPUT_PIECE (256 * KIB)
#define PAGE_LIMIT 1000
#define DEATH_TIMEOUT_MS 2000
#define TURN_TIMEOUT_MS 30000

static int send_event(struct api_request *request, struct envd_process_event event,
                      struct error *err)
{
    struct envd_process_frame frame = {event};

    return connect_send(request, envd_process_frame_message(&frame), err);
}

/* The status is worded as Go words it, since envd is written in that. */
static int send_end(struct api_request *request, const struct process_exit *exit, struct error *err)
{
    auto_free char *status = exit->signal ? text_format("signal: %s", strsignal(exit->signal))
                                          : text_format("exit status %d", exit->code);
    struct envd_process_end end = {exit->signal ? -1 : exit->code, !exit->signal, status,
                                   exit->code ? status : NULL};

    if (exit->signal)
        status[strlen("signal: ")] |= 'a' - 'A';
    return send_event(request, (struct envd_process_event){.end = &end}, err);
}

static int send_output(struct api_request *request, const struct process_feed *feed,
                       struct error *err)
{
    auto_buffer struct buffer encoded = {0};
    struct envd_output output = {0};

    base64_encode(feed->output.data, &encoded);
    if (feed->process.pty)
        output.from_pty = buffer_text(&encoded);
    else if (feed->output.stream == OUTPUT_STDERR)
        output.from_stderr = buffer_text(&encoded);
    else
        output.from_stdout = buffer_text(&encoded);
    return send_event(request, (struct envd_process_event){.data = &output}, err);
}

static int follow(struct api_request *request, struct process_feed *feed, struct error *err)
{
    const struct envd_process_frame keepalive = {.event.keepalive = &(struct empty){0}};
    struct envd_pid started = {feed->process.pid};
    struct error failure;
    int item = FEED_NOTHING;

    if (send_event(request, (struct envd_process_event){.start = &started}, err) < 0)
        return 0;
    while (item != FEED_EXIT) {
        if (!connect_await(request, feed->fd, envd_process_frame_message(&keepalive), err))
            return 0;
        if ((item = process_feed_next(feed, &failure)) < 0)
            return connect_end(request, &failure, err);
        if (item == FEED_OUTPUT && send_output(request, feed, err) < 0)
            return 0;
    }

    const struct process_exit *exit = feed->event.exit;
    /* The guest's memory was lost. The stream is cut, as it is for a sandbox that is gone. */
    if (exit->status == EXIT_KIND_UNKNOWN)
        return 0;
    if (exit->status == EXIT_KIND_TIMED_OUT) {
        (void)error_refuse(&failure, ETIMEDOUT, REASON_TIMED_OUT,
                           "the command was killed at its timeout");
        return connect_end(request, &failure, err);
    }
    return send_end(request, exit, err) < 0 ? 0 : connect_end(request, NULL, err);
}

int envd_start(struct api_request *request, struct error *err)
{
    const char *deadline = http_field(request->http->head, "Connect-Timeout-Ms");
    auto_process_feed struct process_feed feed = PROCESS_FEED_CLOSED;
    struct envd_start_body body = {0};

    if (request_decode(request, envd_start_body_target(&body), err) < 0)
        return error_pass(err);

    struct process_spec spec = body.spec;
    if (deadline && !text_to_integer(deadline, 0, IDLE_MAX_MS, &spec.timeout_ms))
        return bad_value(err, "Connect-Timeout-Ms", "must be a number");
    /* The guest takes a relative folder from the user's home. */
    if (spec.cwd && *spec.cwd == '~')
        spec.cwd += spec.cwd[1] == '/' ? 2 : 1;
    if (spec.cwd && !*spec.cwd)
        spec.cwd = NULL;
    spec.user = envd_user(request);
    spec.env = (struct text_map){0};
    text_map_set(&request->arena, &spec.env, "E2B_SANDBOX_ID",
                 uuid_plain(request->sandbox.text).text);
    text_map_merge(&request->arena, &spec.env, body.spec.env);
    if (process_feed_start(&feed, request->control, &request->caller, request->sandbox, &spec,
                           err) < 0)
        return error_pass(err);
    return follow(request, &feed, err);
}

static int call_guest(struct api_request *request, struct rpc rpc, struct error *err)
{
    return control_call(request->control, &request->caller, request->sandbox.text, rpc, err);
}

/* Finds the newest process that has the pid in the request's body. */
static int find_process(struct api_request *request, bool ended_too, struct uuid *ret,
                        struct error *err)
{
    struct envd_selector wanted = {0};
    struct uuid last = {0};

    loose_body_read(request->body, &request->arena, envd_selector_target(&wanted));
    *ret = last;
    for (bool more = true; more;) {
        auto_arena struct arena arena = {0};
        struct process_list_request list = {ended_too, *last.text ? last.text : NULL, PAGE_LIMIT};
        struct process_page page = {0};

        if (call_guest(request, rpc_process_list(&list, &arena, &page), err) < 0)
            return error_pass(err);
        FOR_EACH (process, page.processes) {
            last = process->id;
            if (process->pid == wanted.process.pid)
                *ret = last;
        }
        more = page.more;
    }
    return *ret->text
               ? 0
               : error_refuse(err, ENOENT, REASON_PROCESS_NOT_FOUND,
                              "process with pid %lld not found", (long long)wanted.process.pid);
}

int envd_connect(struct api_request *request, struct error *err)
{
    auto_process_feed struct process_feed past = PROCESS_FEED_CLOSED, feed = PROCESS_FEED_CLOSED;
    struct uuid process;
    int item = find_process(request, true, &process, err);

    /* E2B replays nothing, so what is logged already is passed over. */
    if (item >= 0)
        item = process_feed_open(&past, request->control, &request->caller, request->sandbox,
                                 process, FEED_FROM_START, false, err);
    while (item >= 0 && item != FEED_END && item != FEED_EXIT)
        item = process_feed_next(&past, err);
    if (item < 0 || process_feed_open(&feed, request->control, &request->caller, request->sandbox,
                                      process, past.last_id, true, err) < 0)
        return error_pass(err);
    return follow(request, &feed, err);
}

int envd_list_processes(struct api_request *request, struct error *err)
{
    struct process_list_request list = {.limit = PAGE_LIMIT};
    struct process_page page = {0};
    struct envd_process_list views = {0};

    if (call_guest(request, rpc_process_list(&list, &request->arena, &page), err) < 0)
        return error_pass(err);
    FOR_EACH (process, page.processes) {
        struct envd_process_config config = {.cwd = process->cwd};

        if (process->argv.count) {
            config.command = process->argv.items[0];
            config.args = (struct text_list){process->argv.items + 1, process->argv.count - 1};
        }
        LIST_ADD(&request->arena, &views.processes, {process->pid, config});
    }
    return reply_message(request, 200, envd_process_list_message(&views));
}

/* Waits until the guest has all that was queued, for as long as the client does. */
static int deliver(struct api_request *request, struct process_stdin *input, struct error *err)
{
    while (input->unanswered) {
        struct pollfd watched[] = {process_stdin_watch(input),
                                   {http_client_fd(request->http), POLLRDHUP}};

        (void)poll(watched, COUNT_OF(watched), FOREVER);
        if (watched[1].revents)
            return error_refuse(err, ECONNRESET, REASON_BAD_REQUEST, "the client has left");
        if (process_stdin_advance(input, err) < 0)
            return error_pass(err);
    }
    return 0;
}

int envd_send_input(struct api_request *request, struct error *err)
{
    struct envd_input_body body = {0};
    struct process_feed target = {
        .control = request->control, .caller = request->caller, .sandbox = request->sandbox};
    auto_process_stdin struct process_stdin input = PROCESS_STDIN_CLOSED;
    int64_t deadline = deadline_after(TURN_TIMEOUT_MS);

    if (request_decode(request, envd_input_body_target(&body), err) < 0 ||
        find_process(request, false, &target.process_id, err) < 0)
        return error_pass(err);
    /* A process has one writer at a time, so concurrent requests take turns. */
    while (process_stdin_open(&input, &target, err) < 0) {
        if (!error_is(err, REASON_ALREADY_ATTACHED) || !deadline_left(deadline))
            return error_pass(err);
    }
    for (struct bytes rest = body.data, piece;
         rest.len && bytes_take(&rest, min_size(rest.len, INPUT_PIECE), &piece);) {
        if (process_stdin_queue(&input, input.next_offset, piece, err) < 0 ||
            deliver(request, &input, err) < 0)
            return error_pass(err);
    }
    if (request->route->variant)
        process_stdin_queue_end(&input);
    return deliver(request, &input, err) < 0
               ? error_pass(err)
               : reply_message(request, 200, empty_message(&(struct empty){0}));
}

int envd_signal(struct api_request *request, struct error *err)
{
    struct envd_signal_body body = {0};
    struct uuid process;

    loose_body_read(request->body, &request->arena, envd_signal_body_target(&body));

    struct process_signal_request wanted = {process.text,
                                            text_equal(body.signal, "SIGNAL_SIGKILL")   ? SIGKILL
                                            : text_equal(body.signal, "SIGNAL_SIGTERM") ? SIGTERM
                                                                                        : 0};
    if (!wanted.signal)
        return bad_value(err, "signal", "must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    if (find_process(request, false, &process, err) < 0 ||
        call_guest(request, rpc_process_signal(&wanted, NULL, NULL), err) < 0)
        return error_pass(err);
    /* Clients expect a killed process to be gone by their next call. */
    for (int64_t deadline = deadline_after(DEATH_TIMEOUT_MS);
         wanted.signal == SIGKILL && deadline_left(deadline) &&
         find_process(request, false, &process, err) >= 0;)
        clock_sleep_ms(5);
    return reply_message(request, 200, empty_message(&(struct empty){0}));
}

int envd_resize(struct api_request *request, struct error *err)
{
    struct envd_resize_body body = {0};
    struct uuid process;

    if (request_decode(request, envd_resize_body_target(&body), err) < 0 ||
        find_process(request, false, &process, err) < 0)
        return error_pass(err);

    struct process_resize_request wanted = {process.text, body.size};
    if (call_guest(request, rpc_process_resize(&wanted, NULL, NULL), err) < 0)
        return error_pass(err);
    return reply_message(request, 200, empty_message(&(struct empty){0}));
}
