/* Tools that run commands and read their output. */
#include <inttypes.h>

#include "cli/client/replies.h"
#include "cli/client/sandboxes.h"
#include "cli/mcp/tools.h"
#include "cli/terminal/signals.h"
#include "lib/base/base64.h"
#include "lib/base/clock.h"

#define DEFAULT_WAIT_SECONDS 50
#define MAX_WAIT_SECONDS 3600
#define TAIL_SIZE (2 * KIB)
#define LONGEST_PAUSE_MS 200

/* Bash if the image has it. */
#define SHELL_CHOICE "[ -x /bin/bash ] && exec /bin/bash -c \"$0\"; exec /bin/sh -c \"$0\""

struct reading {
    struct buffer unread;
    struct page page;
    struct buffer tail;
    bool has_gap;
};

static int take_events(void *context, struct bytes piece, struct error *err)
{
    struct reading *reading = context;
    int taken;

    buffer_append(&reading->unread, piece);
    struct bytes rest = buffer_bytes(&reading->unread);
    for (json_t *frame; (taken = event_take(&rest, &frame, err)) > 0; json_decref(frame)) {
        auto_buffer struct buffer data = {0};

        reading->has_gap |= text_equal(json_get_text(frame, "type", ""), "resync_required");
        if (!base64_decode(bytes_of_text(json_get_text(frame, "data_base64", "")), &data) ||
            !data.len)
            continue;
        (void)page_take(&reading->page, buffer_bytes(&data), err);
        buffer_append(&reading->tail, buffer_bytes(&data));
        if (reading->tail.len > TAIL_SIZE)
            buffer_drop_front(&reading->tail, reading->tail.len - TAIL_SIZE);
    }
    buffer_drop_front(&reading->unread, reading->unread.len - rest.len);
    return taken;
}

static int await_end(struct tool_call *call, const char *path, json_t **ret, struct error *err)
{
    int64_t seconds = json_get_integer(call->arguments, "wait", DEFAULT_WAIT_SECONDS);
    int64_t deadline = deadline_after((int)min_size(seconds, MAX_WAIT_SECONDS) * 1000);

    for (int pause = 5;; pause = (int)min_size(pause + pause / 2, LONGEST_PAUSE_MS)) {
        if (client_get(call->client, ret, err, "%s", path) < 0)
            return error_pass(err);
        if (process_has_ended(*ret) || !deadline_left(deadline))
            return 0;
        json_decref(take_pointer(*ret));
        if (signals_sleep(pause, err) < 0)
            return error_pass(err);
    }
}

static int report(struct tool_call *call, const char *process_id, struct error *err)
{
    auto_free char *escaped = url_escaped(process_id);
    auto_free char *path = text_format("/v1/sandboxes/%s/processes/%s", call->sandbox, escaped);
    auto_free char *events = text_format("%s/events?follow=false", path);
    struct reading reading = {.page = {json_get_integer(call->arguments, "offset", 0)}};
    struct request request = {"GET",
                              events,
                              .header = "Accept: text/event-stream",
                              .single_try = true,
                              .write_reply = take_events,
                              .context = &reading};
    auto_json json_t *process = NULL;

    if (await_end(call, path, &process, err) < 0)
        return error_pass(err);

    int result = client_call(call->client, &request, NULL, err);
    bool shows_tail = !reading.page.offset && reading.page.total > MCP_TEXT_LIMIT + TAIL_SIZE;
    call->has_failed = process_exit_is_unknown(process);
    if (call->has_failed)
        buffer_printf(&call->text,
                      "Process %s has no exit code: its VM ended first, as in a rollback. It may "
                      "have done only a part of its work.\n",
                      process_id);
    else if (process_has_ended(process))
        buffer_printf(&call->text, "Process %s exited with code %" PRId64 ".\n", process_id,
                      json_get_integer(process, "exit_code", -1));
    else
        buffer_printf(&call->text,
                      "Process %s is still running, as pid %" PRId64
                      ". Call `output` to wait for more.\n",
                      process_id, json_get_integer(process, "pid", 0));
    if (reading.has_gap)
        buffer_printf(&call->text, "[Part of the output was not kept.]\n");
    page_finish(&reading.page, call, "output");
    if (shows_tail) {
        buffer_printf(&call->text, "[It ends with:]\n");
        buffer_append(&call->text, buffer_bytes(&reading.tail));
    }
    buffer_free(&reading.unread);
    buffer_free(&reading.tail);
    return result;
}

static int run(struct tool_call *call, struct error *err)
{
    json_t *body = json_pack("{s[ssss] ss* sb}", "command", "/bin/sh", "-c", SHELL_CHOICE,
                             json_get_text(call->arguments, "command", ""), "cwd",
                             json_get_text(call->arguments, "cwd", NULL), "detach", true);
    auto_json json_t *command = NULL;

    if (tool_post(call, "/commands", body, &command, err) < 0)
        return error_pass(err);

    const char *process = json_get_text(command, "process_id", "");
    return report(call, process, err) < 0
               ? error_wrap(err, "it was started as %s, so call `output`, not `run`", process)
               : 0;
}

static int output(struct tool_call *call, struct error *err)
{
    const char *process = json_get_text(call->arguments, "process", "");

    if (!*process || *process == '.')
        return error_say(err, EINVAL, "`process` must be an id that `run` gave");
    return report(call, process, err);
}

#define WAIT_PARAMETER                                                                             \
    {"wait", COUNT, "Seconds to wait for the end: 50 by default, 3600 at most, 0 for a server.",   \
     true}

const struct tool mcp_command_tools[] = {
    {"run",
     run,
     "Run a shell command in a sandbox, and return its exit code and its stdout and stderr "
     "together. Each call has a new shell, with no stdin. A command that outlasts the wait goes on "
     "in the background.",
     {SANDBOX_PARAMETER,
      {"command", TEXT, "A bash command line or script."},
      {"cwd", TEXT, "The folder to run in.", true},
      WAIT_PARAMETER}},
    {"output",
     output,
     "Wait for a command that `run` started, or read more of its output.",
     {SANDBOX_PARAMETER,
      {"process", TEXT, "The id that `run` gave."},
      OFFSET_PARAMETER,
      WAIT_PARAMETER},
     true},
    {0},
};
