/* berth events. */
#include "cli/client/event_stream.h"
#include "cli/client/references.h"
#include "cli/commands/commands.h"
#include "cli/terminal/option_values.h"
#include "cli/terminal/print.h"
#include "protocol/api/ids.h"
#include "protocol/api/monitoring.h"

static const struct option_rule event_options[] = {
    {"since", 0, "DURATION|TIME", "begin 10m ago, or at 2030-01-31T12:00:00Z (default: 1h)"},
    {"follow", 'f', NULL, "wait for more"},
    {"json", 0, NULL, "print a line of JSON for each"},
    {0},
};

static void print_event(const struct arguments *arguments, const struct state_change_view *event)
{
    auto_buffer struct buffer line = {0};
    char time[TIMESTAMP_SIZE];

    if (option_given(arguments, "json")) {
        print_line(event->whole.json);
        return;
    }
    buffer_printf(&line, "%s  %s  %s", format_time(event->time_ms, "", time),
                  short_id(event->sandbox_id), event->state);
    if (event->name)
        buffer_printf(&line, "  %s", event->name);
    if (event->state_message)
        buffer_printf(&line, "  (%s)", event->state_message);
    print_line(buffer_text(&line));
}

static int print_streamed(void *arguments, struct server_event given, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct state_change_view event = {0};

    if (event_decode(given, &arena, state_change_view_target(&event), err) < 0)
        return error_pass(err);
    print_event(arguments, &event);
    return 0;
}

static int parse_since(const char *text, char ret[TIMESTAMP_SIZE], struct error *err)
{
    int64_t since_ms;
    double ago_ms = 0;

    if (!clock_parse(text, &since_ms)) {
        if (parse_time_span("--since", text, &ago_ms, err) < 0)
            return error_pass(err);
        since_ms = ago_ms < (double)clock_wall_ms() ? clock_wall_ms() - (int64_t)ago_ms : 0;
    }
    clock_format(since_ms, ret);
    return 0;
}

static int show_events(const struct arguments *arguments, struct error *err)
{
    const char *since = option_value(arguments, "since"), *reference = arguments->operands[0];
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    auto_free char *sandbox = NULL;
    struct state_change_view_list events = {0};
    char start[TIMESTAMP_SIZE];

    if (parse_since(since ? since : "1h", start, err) < 0 ||
        client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);
    /* A whole id needs no lookup, so it also serves for a sandbox that is gone. */
    if (reference && text_starts_with(reference, SANDBOX_PREFIX))
        sandbox = url_escaped(reference);
    else if (reference && sandbox_find(&client, reference, &sandbox, err) < 0)
        return error_pass(err);

    auto_free char *query =
        text_format(sandbox ? "since=%s&sandbox=%s&" : "since=%s&", start, sandbox);
    auto_free char *path = text_format("/v1/events?%s", query);
    if (option_given(arguments, "follow"))
        return event_stream_follow(&client, path, print_streamed, (void *)arguments, err);
    if (client_list(&client, "/v1/events", query, &arena, state_change_view_list_target(&events),
                    err) < 0)
        return error_pass(err);
    FOR_EACH (event, events)
        print_event(arguments, event);
    return 0;
}

const struct command event_commands[] = {
    {.name = "events",
     .synopsis = "[ID]",
     .summary = "Show sandboxes' changes of state, and why they came about",
     .options = {event_options},
     .max_operands = 1,
     .run = show_events},
    {0},
};
