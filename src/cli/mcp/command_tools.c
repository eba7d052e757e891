#include "cli/mcp/command_tools.h"

#include <inttypes.h>

#include "cli/client/processes.h"
#include "cli/client/replies.h"
#include "cli/terminal/signals.h"
#include "lib/base/clock.h"

#define DEFAULT_WAIT_SECONDS 50
#define MAX_WAIT_SECONDS 3600
#define TAIL_SIZE (2 * KIB)
#define LONGEST_PAUSE_MS 200

/* The command runs in bash if the image has that, and otherwise in sh. */
#define SHELL_CHOICE "[ -x /bin/bash ] && exec /bin/bash -c \"$0\"; exec /bin/sh -c \"$0\""

struct reading {
    struct buffer unread;
    struct page page;
    struct buffer tail;
    bool has_gap;
};

static int take_event(void *context, struct server_event event, struct error *err)
{
    struct reading *reading = context;
    auto_arena struct arena arena = {0};
    struct stream_frame frame = {0};

    if (event_to_frame(event, &arena, &frame, err) < 0)
        return error_pass(err);
    reading->has_gap |= frame.type == STREAM_RESYNC_REQUIRED;
    if (!frame.data.len)
        return 0;
    buffer_append(&reading->tail, frame.data);
    if (reading->tail.len > TAIL_SIZE)
        buffer_drop_front(&reading->tail, reading->tail.len - TAIL_SIZE);
    return page_take(&reading->page, frame.data, err);
}

static int take_events(void *context, struct bytes piece, struct error *err)
{
    struct reading *reading = context;

    return events_feed(&reading->unread, piece, take_event, reading, err);
}

/* Polls until the process has ended or the call's wait is over. Each poll empties the arena. */
static int await_end(struct tool_call *call, const char *path, struct arena *arena,
                     struct process_view *ret, struct error *err)
{
    int64_t seconds = integer_or(call->arguments.wait, DEFAULT_WAIT_SECONDS);
    int64_t deadline = deadline_after((int)min_size(seconds, MAX_WAIT_SECONDS) * 1000);

    for (int pause = 5;; pause = (int)min_size(pause + pause / 2, LONGEST_PAUSE_MS)) {
        arena_free(arena);
        if (client_get(call->client, arena, process_view_target(ret), err, "%s", path) < 0)
            return error_pass(err);
        if (process_has_ended(ret) || !deadline_left(deadline))
            return 0;
        if (signals_sleep(pause, err) < 0)
            return error_pass(err);
    }
}

static int report(struct tool_call *call, const char *process_id, struct error *err)
{
    auto_free char *escaped = url_escaped(process_id);
    auto_free char *path =
        text_format("/v1/sandboxes/%s/processes/%s", call->arguments.sandbox, escaped);
    auto_free char *events = text_format("%s/events?follow=false", path);
    struct reading reading = {.page = page_for(call)};
    struct request request = {"GET",
                              events,
                              .header = "Accept: text/event-stream",
                              .single_try = true,
                              .write_reply = take_events,
                              .context = &reading};
    auto_arena struct arena arena = {0};
    struct process_view process = {0};

    if (await_end(call, path, &arena, &process, err) < 0)
        return error_pass(err);

    int result = client_send(call->client, &request, err);
    bool shows_tail = !reading.page.offset && reading.page.total > MCP_TEXT_LIMIT + TAIL_SIZE;
    call->has_failed = process_exit_is_unknown(&process);
    if (call->has_failed)
        buffer_printf(&call->text,
                      "Process %s has no exit code: its VM ended first, as in a rollback. It may "
                      "have done only a part of its work.\n",
                      process_id);
    else if (process_has_ended(&process))
        buffer_printf(&call->text, "Process %s exited with code %" PRId64 ".\n", process_id,
                      integer_or(process.exit_code, -1));
    else
        buffer_printf(&call->text,
                      "Process %s is still running, as pid %" PRId64
                      ". Call `output` to wait for more.\n",
                      process_id, process.pid);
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

int tool_run(struct tool_call *call, struct error *err)
{
    struct command_body body = {
        {.argv = TEXT_LIST("/bin/sh", "-c", SHELL_CHOICE, call->arguments.command),
         .cwd = call->arguments.cwd},
        .detach = true};
    struct command_view command = {0};

    if (process_start(call->client, call->arguments.sandbox, &body, call->arena, &command, err) < 0)
        return error_pass(err);
    if (report(call, command.process_id, err) < 0)
        return error_wrap(err, "it was started as %s, so call `output`, not `run`",
                          command.process_id);
    return 0;
}

int tool_output(struct tool_call *call, struct error *err)
{
    const char *process = call->arguments.process;

    if (!*process || *process == '.')
        return error_say(err, EINVAL, "`process` must be an id that `run` gave");
    return report(call, process, err);
}
