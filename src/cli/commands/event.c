/* berth events. */
#include "cli/client/event_stream.h"
#include "cli/client/sandboxes.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"

static const struct option_rule event_options[] = {
    {"since", 0, "DURATION|TIME", "begin 10m ago, or at 2030-01-31T12:00:00Z (default: 1h)"},
    {"follow", 'f', NULL, "wait for more"},
    {"json", 0, NULL, "print a line of JSON for each"},
    {0},
};

static void print_event(const struct arguments *arguments, const json_t *event)
{
    const char *name = json_get_text(event, "name", NULL);
    const char *message = json_get_text(event, "state_message", NULL);
    auto_buffer struct buffer line = {0};

    if (option_given(arguments, "json")) {
        json_append_to(&line, event);
    } else {
        buffer_printf(&line, "%s  %s  %s", json_get_text(event, "time", ""),
                      short_id(json_get_text(event, "sandbox_id", "")),
                      json_get_text(event, "state", ""));
        if (name)
            buffer_printf(&line, "  %s", name);
        if (message)
            buffer_printf(&line, "  (%s)", message);
    }
    print_line(buffer_text(&line));
}

static int parse_since(const char *text, char ret[TIMESTAMP_SIZE], struct error *err)
{
    static const char units[] = "smhd";
    static const double unit_ms[] = {1e3, 60e3, 3600e3, 86400e3};
    auto_json json_t *duration = NULL;
    int64_t since_ms;
    char *unit;

    if (!clock_parse(text, &since_ms)) {
        if (parse_duration("--since", text, &duration, err) < 0)
            return error_pass(err);
        double ago_ms = strtod(json_string_value(duration), &unit);
        ago_ms *= unit_ms[strchr(units, *unit) - units];
        since_ms = ago_ms < (double)clock_wall_ms() ? clock_wall_ms() - (int64_t)ago_ms : 0;
    }
    clock_format(since_ms, ret);
    return 0;
}

static int show_events(const struct arguments *arguments, struct error *err)
{
    const char *since = option_value(arguments, "since"), *reference = arguments->operands[0];
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *events = NULL;
    auto_free char *sandbox = NULL;
    char start[TIMESTAMP_SIZE];

    if (parse_since(since ? since : "1h", start, err) < 0 ||
        client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);
    /* A whole id needs no lookup, so it also serves for a sandbox that is gone. */
    if (reference && text_starts_with(reference, "sbx_"))
        sandbox = url_escaped(reference);
    else if (reference && sandbox_find(&client, reference, &sandbox, err) < 0)
        return error_pass(err);

    auto_free char *query =
        text_format(sandbox ? "since=%s&sandbox=%s&" : "since=%s&", start, sandbox);
    auto_free char *path = text_format("/v1/events?%s", query);
    if (option_given(arguments, "follow"))
        return event_stream_follow(&client, path, arguments, print_event, err);
    if (client_list(&client, "/v1/events", query, &events, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(events); i++)
        print_event(arguments, json_array_get(events, i));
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
