/* Commands and terminals. E2B knows them by their pids. */
#include <poll.h>
#include <signal.h>

#include "lib/base/base64.h"
#include "protocol/reasons.h"
#include "server/api/e2b/envd.h"
#include "server/api/process_stdin.h"
#include "server/control/resources/idle.h"

#define ARGUMENT_LIMIT 4096
#define INPUT_LIMIT (16 * MIB)
#define INPUT_PIECE (256 * KIB)
#define PAGE_LIMIT 1000
#define DEATH_TIMEOUT_MS 2000
#define TURN_TIMEOUT_MS 30000

static json_t *view_end(const json_t *exit)
{
    int code = (int)json_get_integer(exit, "code", 1),
        number = (int)json_get_integer(exit, "signal", 0);
    auto_free char *status = !number ? text_format("exit status %d", code)
                                     : text_format("signal: %s", strsignal(number));

    if (number)
        status[strlen("signal: ")] |= 'a' - 'A';
    return json_pack("{s{s{si sb ss ss*}}}", "event", "end", "exitCode", number ? -1 : code,
                     "exited", !number, "status", status, "error", code ? status : NULL);
}

static json_t *view_output(const struct process_feed *feed)
{
    auto_buffer struct buffer encoded = {0};
    const json_t *pty = json_object_get(feed->process, "pty");

    base64_encode(feed->output.data, &encoded);
    return json_pack("{s{s{ss}}}", "event", "data",
                     json_is_true(pty) || json_is_object(pty) ? "pty"
                     : feed->output.stream == OUTPUT_STDERR   ? "stderr"
                                                              : "stdout",
                     buffer_text(&encoded));
}

static int follow(struct api_request *request, struct process_feed *feed, struct error *err)
{
    auto_json json_t *keepalive = json_pack("{s{s{}}}", "event", "keepalive");
    struct error failure;
    int item = FEED_NOTHING;

    if (connect_send(
            request,
            json_pack("{s{s{sO}}}", "event", "start", "pid", json_object_get(feed->process, "pid")),
            err) < 0)
        return 0;
    while (item != FEED_EXIT) {
        if (!connect_await(request, feed->fd, keepalive, err))
            return 0;
        if ((item = process_feed_next(feed, &failure)) < 0)
            return connect_end(request, &failure, err);
        if (item == FEED_OUTPUT && connect_send(request, view_output(feed), err) < 0)
            return 0;
    }

    const json_t *exit = json_object_get(feed->event, "exit");
    const char *status = json_get_text(exit, "status", "");
    if (text_equal(status, "unknown"))
        return 0;
    if (text_equal(status, "timed_out")) {
        (void)error_refuse(&failure, ETIMEDOUT, REASON_TIMED_OUT,
                           "the command was killed at its timeout");
        return connect_end(request, &failure, err);
    }
    return connect_send(request, view_end(exit), err) < 0 ? 0 : connect_end(request, NULL, err);
}

static json_t *read_size(struct input *outer)
{
    struct input pty = input_within(outer, "pty", input_object(outer, "pty"));
    struct input size = input_within(&pty, "size", input_object(&pty, "size"));

    return pty.object
               ? json_pack("{sI sI}", "cols",
                           (json_int_t)input_integer(&size, "cols", 1, UINT16_MAX, 80), "rows",
                           (json_int_t)input_integer(&size, "rows", 1, UINT16_MAX, 24))
               : NULL;
}

int envd_start(struct api_request *request, struct error *err)
{
    struct input outer = input_of(request->body, err);
    struct input input = input_within(&outer, "process", input_object(&outer, "process"));
    const char *deadline = http_field(request->http->head, "Connect-Timeout-Ms");
    const char *cwd = input_text(&input, "cwd", 0, PATH_LIMIT);
    auto_json json_t *argv = json_pack("[s*]", input_text(&input, "cmd", 1, PATH_LIMIT));
    auto_json json_t *env =
        json_pack("{ss}", "E2B_SANDBOX_ID", uuid_plain(request->sandbox.text).text);
    auto_free char *user = envd_user(request);
    auto_process_feed struct process_feed feed = PROCESS_FEED_CLOSED;
    int64_t timeout_ms = 0;

    input_require(&outer, "process");
    input_require(&input, "cmd");
    (void)json_array_extend(argv, input_array(&input, "args", 0, ARGUMENT_LIMIT));
    (void)json_object_update(env, input_env(&input, "envs", false));
    for (size_t i = 0; i < json_array_size(argv); i++) {
        if (!json_is_string(json_array_get(argv, i)))
            input_reject_shape(&input, "args", "an array of strings");
    }
    if (deadline && !text_to_integer(deadline, 0, IDLE_MAX_MS, &timeout_ms))
        input_reject(&outer, "Connect-Timeout-Ms", "must be a number");
    cwd = cwd && *cwd == '~' ? cwd + 1 + (cwd[1] == '/') : cwd;

    auto_json json_t *start =
        json_pack("{sO sO ss* so so* sb so*}", "argv", argv, "env", env, "cwd",
                  cwd && *cwd ? cwd : NULL, "user", json_from_bytes(bytes_of_text(user)),
                  "timeout_ms", timeout_ms ? json_integer(timeout_ms) : NULL, "stdin",
                  input_flag(&outer, "stdin", true), "pty", read_size(&outer));
    if (input_result(&outer) < 0 || process_feed_start(&feed, request->control, &request->caller,
                                                       request->sandbox, start, err) < 0)
        return error_pass(err);
    return follow(request, &feed, err);
}

static int list_page(struct api_request *request, bool ended_too, const char *after, json_t **ret,
                     struct error *err)
{
    auto_json json_t *arguments =
        json_pack("{sb ss* si}", "all", ended_too, "after", after, "limit", PAGE_LIMIT);

    return control_call(request->control, &request->caller, request->sandbox.text, "process.list",
                        arguments, ret, err);
}

/* The newest with the request's pid. */
static int find_process(struct api_request *request, bool ended_too, struct uuid *ret,
                        struct error *err)
{
    int64_t pid = json_get_integer(json_object_get(request->body, "process"), "pid", -1);
    struct uuid last = {0};

    *ret = last;
    for (bool more = true; more;) {
        auto_json json_t *page = NULL;
        const json_t *process;
        size_t index;

        if (list_page(request, ended_too, *last.text ? last.text : NULL, &page, err) < 0)
            return error_pass(err);
        json_array_foreach (json_object_get(page, "processes"), index, process) {
            if (uuid_parse(json_get_text(process, "process", NULL), &last) &&
                json_get_integer(process, "pid", 0) == pid)
                *ret = last;
        }
        more = json_get_flag(page, "more", false);
    }
    return *ret->text ? 0
                      : error_refuse(err, ENOENT, REASON_PROCESS_NOT_FOUND,
                                     "process with pid %lld not found", (long long)pid);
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
    auto_json json_t *page = NULL;
    const json_t *process;
    size_t index;

    if (list_page(request, false, NULL, &page, err) < 0)
        return error_pass(err);

    json_t *views = json_array();
    json_array_foreach (json_object_get(page, "processes"), index, process) {
        const json_t *argv = json_object_get(process, "argv");
        json_t *rest = json_array();

        for (size_t i = 1; i < json_array_size(argv); i++)
            json_array_append(rest, json_array_get(argv, i));
        json_array_append_new(views, json_pack("{sO s{sO* so s{} sO*}}", "pid",
                                               json_object_get(process, "pid"), "config", "cmd",
                                               json_array_get(argv, 0), "args", rest, "envs", "cwd",
                                               json_object_get(process, "cwd")));
    }
    return reply_json(request, 200, json_pack("{so}", "processes", views));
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
    struct input outer = input_of(request->body, err);
    struct input given = input_within(&outer, "input", input_object(&outer, "input"));
    struct process_feed target = {
        .control = request->control, .caller = request->caller, .sandbox = request->sandbox};
    auto_process_stdin struct process_stdin input = PROCESS_STDIN_CLOSED;
    auto_buffer struct buffer data = {0};
    int64_t deadline = deadline_after(TURN_TIMEOUT_MS);

    input_base64(&given, input_has(&given, "pty") ? "pty" : "stdin", INPUT_LIMIT, &data);
    if (input_result(&outer) < 0 || find_process(request, false, &target.process_id, err) < 0)
        return error_pass(err);
    while (process_stdin_open(&input, &target, err) < 0) {
        if (!error_is(err, REASON_ALREADY_ATTACHED) || !deadline_left(deadline))
            return error_pass(err);
    }
    for (struct bytes rest = buffer_bytes(&data), piece;
         rest.len && bytes_take(&rest, min_size(rest.len, INPUT_PIECE), &piece);) {
        if (process_stdin_queue(&input, input.next_offset, piece, err) < 0 ||
            deliver(request, &input, err) < 0)
            return error_pass(err);
    }
    if (request->route->variant)
        process_stdin_queue_end(&input);
    return deliver(request, &input, err) < 0 ? error_pass(err)
                                             : reply_json(request, 200, json_object());
}

/* Takes the arguments. */
static int call_process(struct api_request *request, const char *call, json_t *more,
                        struct error *err)
{
    auto_json json_t *arguments = more;
    struct uuid process;

    if (find_process(request, false, &process, err) < 0)
        return error_pass(err);
    json_object_set_new(arguments, "process", json_string(process.text));
    return control_call(request->control, &request->caller, request->sandbox.text, call, arguments,
                        NULL, err);
}

int envd_signal(struct api_request *request, struct error *err)
{
    const char *name = json_get_text(request->body, "signal", "");
    int number = text_equal(name, "SIGNAL_SIGKILL")   ? SIGKILL
                 : text_equal(name, "SIGNAL_SIGTERM") ? SIGTERM
                                                      : 0;
    struct uuid process;

    if (!number)
        return bad_value(err, "signal", "must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    if (call_process(request, "process.signal", json_pack("{si}", "signal", number), err) < 0)
        return error_pass(err);
    /* Clients expect it to be gone by their next call. */
    for (int64_t deadline = deadline_after(DEATH_TIMEOUT_MS);
         number == SIGKILL && deadline_left(deadline) &&
         find_process(request, false, &process, err) >= 0;)
        clock_sleep_ms(5);
    return reply_json(request, 200, json_object());
}

int envd_resize(struct api_request *request, struct error *err)
{
    struct input input = input_of(request->body, err);
    auto_json json_t *size = read_size(&input);

    input_require(&input, "pty");
    if (input_result(&input) < 0 ||
        call_process(request, "process.resize", take_pointer(size), err) < 0)
        return error_pass(err);
    return reply_json(request, 200, json_object());
}
