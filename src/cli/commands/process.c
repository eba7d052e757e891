/* Commands about programs that were started earlier. */
#include <signal.h>
#include <stdio.h>

#include "cli/attach/attachment.h"
#include "cli/attach/playback.h"
#include "cli/client/processes.h"
#include "cli/client/references.h"
#include "cli/client/replies.h"
#include "cli/client/show.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "cli/terminal/terminal.h"
#include "protocol/api/admin.h"

#define SHOWN_COMMAND_LENGTH 100

static const struct option_rule list_options[] = {
    {"all", 'a', NULL, "list ended commands too"},
    {0},
};

static const struct option_rule logs_options[] = {
    {"follow", 'f', NULL, "go on until the command ends"},
    {"system", 0, NULL, "print the VM's console and berth's own log of it instead"},
    {0},
};

static const struct option_rule kill_options[] = {
    {"signal", 's', "SIGNAL", "a name or a number (default: KILL)"},
    {0},
};

/* What the operands ID [PROCESS] name. */
struct target {
    struct client client;
    char *sandbox;
    struct process_view process;
    struct arena arena;
};

#define auto_target __attribute__((cleanup(target_close)))

static void target_close(struct target *target)
{
    client_close(&target->client);
    free(target->sandbox);
    arena_free(&target->arena);
}

static int target_open(const struct arguments *arguments, enum process_default fallback,
                       struct target *target, struct error *err)
{
    if (client_open(&target->client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&target->client, arguments->operands[0], &target->sandbox, err) < 0 ||
        process_find(&target->client, target->sandbox, arguments->operands[1], fallback,
                     &target->arena, &target->process, err) < 0)
        return error_pass(err);
    return 0;
}

static char *describe_state(const struct process_view *process)
{
    if (!process_has_ended(process))
        return text_copy("running");
    if (process_exit_is_unknown(process))
        return text_copy("unknown");

    const char *status = process->exit_status ? process->exit_status : "exited";
    return text_format("%s (%d)", flag_or(process->out_of_memory, false) ? "out of memory" : status,
                       (int)integer_or(process->exit_code, 0));
}

static void add_row(struct table *table, const struct process_view *process)
{
    auto_buffer struct buffer line = {0};
    auto_free char *state = describe_state(process);
    auto_free char *pid = text_format("%d", (int)process->pid);
    char age[AGE_SIZE];

    for (size_t i = 0; i < process->command.count; i++) {
        buffer_printf(&line, "%s", i ? " " : "");
        append_shell_word(&line, process->command.items[i]);
    }
    auto_free char *shown = text_format("%.*s%s", SHOWN_COMMAND_LENGTH, buffer_text(&line),
                                        line.len > SHOWN_COMMAND_LENGTH ? "..." : "");
    table_row(table, short_id(process->process_id), pid, or_dash(process->user), state,
              format_age(process->started_at_ms, age), shown);
}

static int list(const struct arguments *arguments, struct error *err)
{
    const char *query = option_given(arguments, "all") ? "state=all&" : "";
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    auto_free char *sandbox = NULL;
    struct process_view_list processes = {0};
    struct table table = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &sandbox, err) < 0)
        return error_pass(err);

    auto_free char *path = text_format("/v1/sandboxes/%s/processes", sandbox);
    if (option_given(arguments, "json"))
        return show_list(&client, path, query, err);
    if (client_list(&client, path, query, &arena, process_view_list_target(&processes), err) < 0)
        return error_pass(err);
    table_row(&table, "PROCESS", "PID", "USER", "STATE", "STARTED", "COMMAND");
    FOR_EACH (process, processes)
        add_row(&table, process);
    table_finish(&table);
    return 0;
}

static int attach(const struct arguments *arguments, struct error *err)
{
    auto_target struct target target = {CLIENT_CLOSED};
    struct command_view command = {0};
    struct attachment_plan plan;

    if (target_open(arguments, THE_LATEST_ONE, &target, err) < 0 ||
        attachment_plan(arguments, target.process.pty, &plan, err) < 0 ||
        attachment_request(&target.client, target.sandbox, target.process.process_id, &target.arena,
                           &command, err) < 0 ||
        signals_catch(err) < 0)
        return error_pass(err);
    plan.has_joined = true;
    return attachment_run(&target.client, &command, &plan, NULL, err);
}

struct log_reader {
    struct buffer unparsed;
    struct playback playback;
    struct retry retry;
    bool follows;
};

static int play_event(void *context, struct server_event event, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct stream_frame frame = {0};

    if (event_to_frame(event, &arena, &frame, err) < 0)
        return error_pass(err);
    return playback_apply(context, &frame, err);
}

static int on_events(void *context, struct bytes piece, struct error *err)
{
    struct log_reader *reader = context;
    int64_t before = reader->playback.last_event_id;
    int result = events_feed(&reader->unparsed, piece, play_event, &reader->playback, err);

    /* Output, or the comment that is a heartbeat, shows that the stream is healthy. */
    if (reader->playback.last_event_id != before || (piece.len && piece.ptr[0] == ':'))
        reader->retry = (struct retry){0};
    return result;
}

static int read_log(struct target *target, struct log_reader *reader, struct error *err)
{
    auto_free char *path =
        text_format("/v1/sandboxes/%s/processes/%s/events%s", target->sandbox,
                    target->process.process_id, reader->follows ? "" : "?follow=false");
    auto_free char *resume =
        text_format("Last-Event-ID: %lld", (long long)reader->playback.last_event_id);
    struct request request = {"GET", path, .single_try = true, .write_reply = on_events,
                              .context = reader};

    request.header = reader->playback.last_event_id < 0 ? NULL : resume;
    reader->unparsed.len = 0;
    int result = client_send(&target->client, &request, err);
    if (reader->playback.has_exited)
        return 0;
    if (result == 0 && reader->follows)
        return error_say(err, ECONNRESET, "the stream ended before the command did");
    return result;
}

static void print_log(const char *title, const char *log)
{
    auto_free char *text = text_copy(log);
    char *rest = NULL;

    printf("==> %s\n", title);
    for (char *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest))
        print_line(line);
}

static int system_logs(const char *reference, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    auto_free char *id = NULL;
    struct system_logs_view reply = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, reference, &id, err) < 0 ||
        client_get(&client, &arena, system_logs_view_target(&reply), err,
                   "/v1/sandboxes/%s/system-logs", id) < 0)
        return error_pass(err);
    print_log("The console and the VMM", reply.console);
    print_log("The keeper and the gateway", reply.host);
    return 0;
}

static int logs(const struct arguments *arguments, struct error *err)
{
    auto_target struct target target = {CLIENT_CLOSED};
    struct log_reader reader = {.playback = {-1}, .follows = option_given(arguments, "follow")};
    int result;

    if (option_given(arguments, "system"))
        return reader.follows || arguments->operand_count > 1
                   ? error_say(err, EINVAL, "--system takes no --follow and no PROCESS")
                   : system_logs(arguments->operands[0], err);
    if (target_open(arguments, THE_LATEST_ONE, &target, err) < 0)
        return error_pass(err);
    reader.playback.is_terminal = target.process.pty;
    do {
        result = read_log(&target, &reader, err);
    } while (result < 0 && client_retry(&target.client, &reader.retry, err) == 0);
    terminal_restore();
    buffer_free(&reader.unparsed);
    return result < 0 ? error_pass(err) : 0;
}

static int send_signal(const struct arguments *arguments, struct error *err)
{
    auto_target struct target target = {CLIENT_CLOSED};
    const char *name = option_value(arguments, "signal");
    int number = SIGKILL;

    if (name && !signal_parse(name, &number))
        return error_say(err, EINVAL, "--signal takes a name such as TERM, or 1 to 64, not '%s'",
                         name);
    if (target_open(arguments, THE_RUNNING_ONE, &target, err) < 0)
        return error_pass(err);
    return process_signal(&target.client, target.sandbox, target.process.process_id, number, err);
}

#define ONE_PROCESS .synopsis = "ID [PROCESS]", .min_operands = 1, .max_operands = 2

const struct command process_commands[] = {
    {.name = "ps",
     .synopsis = "ID",
     .summary = "List the commands that berth started in a sandbox",
     .options = {list_options, json_options},
     .min_operands = 1,
     .max_operands = 1,
     .run = list},
    {.name = "logs",
     ONE_PROCESS,
     .summary = "Print a command's output",
     .details =
         "PROCESS is an id from `berth ps -a`; by default the latest that runs, or else the\n"
         "latest. The sandbox need not be running.",
     .options = {logs_options},
     .run = logs},
    {.name = "attach",
     ONE_PROCESS,
     .summary = "Return to a command, and exit with its code",
     .details = "Its output so far is replayed, and a full-screen program is made to redraw.\n"
                "PROCESS is as for `berth logs`.",
     .options = {attachment_options},
     .run = attach},
    {.name = "kill",
     ONE_PROCESS,
     .summary = "Send a signal to a command",
     .details = "PROCESS is an id from `berth ps`, and can be left out if just one is running.",
     .options = {kill_options},
     .run = send_signal},
    {0},
};
