/* Commands that make, show and change sandboxes. */
#include "cli/client/references.h"
#include "cli/client/show.h"
#include "cli/commands/commands.h"
#include "cli/sandbox/create.h"
#include "cli/terminal/option_values.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "cli/workspace/work.h"
#include "protocol/cli/lifecycles.h"
#include "protocol/reasons.h"

static const struct option_rule list_options[] = {
    {"quiet", 'q', NULL, "print only the ids"},
    {0},
};

static const struct option_rule filter_options[] = {
    {"label", 'l', "KEY=VALUE", "those with this label; with several, those that have all"},
    {"state", 0, "STATE", "those in this state, such as running or suspended"},
    {0},
};

static const struct option_rule wake_options[] = {
    {"cold", 0, NULL, "drop the saved memory and boot from the disk"},
    ROOM_OPTION,
    {0},
};

static const struct option_rule remove_options[] = {
    {"force", 'f', NULL, "lose unpulled work, and volumes' unwritten data"},
    {0},
};

static const struct option_rule stop_options[] = {
    {"kill", 0, NULL, "do not wait for the guest to write out its files"},
    {0},
};

static int print_sandbox(struct client *client, const char *id, struct error *err)
{
    auto_free char *path = text_format("/v1/sandboxes/%s", id);

    return show_reply(client, path, err);
}

static int create(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct new_sandbox wanted = {0};
    struct operation_handle handle = {0};

    if (sandbox_describe(arguments, &arena, &wanted, err) < 0 || signals_catch(err) < 0 ||
        client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_create(&client, &wanted, &arena, &handle, err) < 0)
        return error_pass(err);

    const char *id = handle.sandbox_id;
    if (sandbox_prepare(&client, &wanted, &handle, arguments, err) < 0) {
        (void)sandbox_discard(&client, id);
        return error_pass(err);
    }
    if (option_given(arguments, "json"))
        return print_sandbox(&client, id, err);
    print_line(id);
    return 0;
}

static void add_row(struct table *table, const struct sandbox_view *sandbox)
{
    const struct sandbox_size *size = &sandbox->effective_resources.size;
    const char *reason = sandbox->state_reason ? sandbox->state_reason : "";
    auto_free char *state = text_format(*reason ? "%s (%s)" : "%s", sandbox->state, reason);
    auto_free char *cpus = text_format("%d", (int)size->vcpus);
    auto_free char *memory = text_format("%d MiB", (int)size->memory_mib);
    char age[AGE_SIZE];

    table_row(table, short_id(sandbox->id), or_dash(sandbox->name), state,
              or_dash(sandbox->template), cpus, memory, format_age(sandbox->created_at_ms, age));
}

static int list_filtered(struct client *client, const struct arguments *arguments,
                         struct arena *arena, struct message ret, struct error *err)
{
    auto_buffer struct buffer query = {0};

    /* This only checks the labels' form. The query has them as they were given. */
    if (read_labels(arguments, arena, &(struct text_map){0}, err) < 0)
        return error_pass(err);
    for (const struct option_rule *rule = filter_options; rule->name; rule++) {
        size_t position = 0;

        for (const char *value; (value = option_next(arguments, rule->name, &position));) {
            auto_free char *escaped = url_escaped(value);
            buffer_printf(&query, "%s=%s&", rule->name, escaped);
        }
    }
    return client_list(client, "/v1/sandboxes", buffer_text(&query), arena, ret, err);
}

static int list(const struct arguments *arguments, struct error *err)
{
    bool as_json = option_given(arguments, "json");
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct sandbox_view_list sandboxes = {0};
    struct opaque whole = {0};
    struct table table = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        list_filtered(&client, arguments, &arena,
                      as_json ? opaque_target(&whole) : sandbox_view_list_target(&sandboxes),
                      err) < 0)
        return error_pass(err);
    if (as_json) {
        print_whole(whole);
    } else if (option_given(arguments, "quiet")) {
        FOR_EACH (sandbox, sandboxes)
            print_line(sandbox->id);
    } else {
        table_row(&table, "ID", "NAME", "STATE", "TEMPLATE", "CPUS", "MEMORY", "CREATED");
        FOR_EACH (sandbox, sandboxes)
            add_row(&table, sandbox);
        table_finish(&table);
    }
    return 0;
}

static int inspect(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *id = NULL;

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &id, err) < 0)
        return error_pass(err);
    return print_sandbox(&client, id, err);
}

static int show_stats(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *id = NULL;

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &id, err) < 0)
        return error_pass(err);

    auto_free char *path = text_format("/v1/sandboxes/%s/stats", id);
    return show_reply(&client, path, err);
}

static int remove_idle_timeout(struct client *client, const char *id, struct error *err)
{
    struct update_body body = {.auto_lifecycle = {"set", LIFECYCLE_NEVER_IDLE}};
    auto_free char *path = text_format("/v1/sandboxes/%s", id);
    auto_arena struct arena arena = {0};

    return operate(client, "PATCH", path, update_body_message(&body), &arena,
                   &(struct operation_handle){0}, err);
}

static int set_idle_timeout(const struct arguments *arguments, struct error *err)
{
    bool never = text_equal(arguments->operands[1], "never");
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *id = NULL;
    struct timeout_body body = {0};

    if ((!never &&
         parse_duration("the timeout", arguments->operands[1], &body.timeout_ms, err) < 0) ||
        client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &id, err) < 0)
        return error_pass(err);
    if (never)
        return remove_idle_timeout(&client, id, err);

    auto_free char *path = text_format("/v1/sandboxes/%s:set_timeout", id);
    return client_send(&client, &(struct request){"POST", path, timeout_body_message(&body)}, err);
}

static int remove_one(struct client *client, const char *id, bool is_forced, struct error *err)
{
    if (!is_forced && workspace_check_pulled(client, id, err) < 0)
        return error_is(err, REASON_UNPULLED_WORK)
                   ? error_say(err, EBUSY, "%.640s; `berth pull` brings it, and --force deletes it",
                               err->text)
                   : error_pass(err);
    return sandbox_delete(client, id, is_forced, err);
}

/* Reports a failure and goes on with the next sandbox. A NULL action deletes them. */
static int act_on_each(const struct arguments *arguments, const char *action, struct message body,
                       struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    int code = 0;

    if (client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);
    for (const char **reference = arguments->operands; *reference; reference++) {
        auto_free char *id = NULL;
        if (sandbox_find(&client, *reference, &id, err) < 0) {
            print_notice("%s", err->text);
            code = EXIT_OWN_FAILURE;
        } else if (action ? sandbox_act(&client, id, action, body, err) < 0
                          : remove_one(&client, id, option_given(arguments, "force"), err) < 0) {
            print_notice("%s %s: %s", action ? action : "delete", *reference, err->text);
            code = EXIT_OWN_FAILURE;
        }
    }
    return code;
}

static int remove_each(const struct arguments *arguments, struct error *err)
{
    bool filters = option_given(arguments, "label") || option_given(arguments, "state");
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct sandbox_view_list sandboxes = {0};

    if (filters == (arguments->operand_count > 0))
        return error_say(err, EINVAL, "usage: berth rm ID..., or berth rm with --label or --state");
    if (!filters)
        return act_on_each(arguments, NULL, NO_MESSAGE, err);
    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        list_filtered(&client, arguments, &arena, sandbox_view_list_target(&sandboxes), err) < 0)
        return error_pass(err);

    struct text_list ids = {0};
    FOR_EACH (sandbox, sandboxes)
        LIST_ADD(&arena, &ids, sandbox->id);
    LIST_ADD(&arena, &ids, NULL);
    return act_on_each(&(struct arguments){arguments->options, arguments->option_count, ids.items},
                       NULL, NO_MESSAGE, err);
}

static int pause_each(const struct arguments *arguments, struct error *err)
{
    return act_on_each(arguments, "pause", NO_MESSAGE, err);
}

static int suspend_each(const struct arguments *arguments, struct error *err)
{
    return act_on_each(arguments, "suspend", NO_MESSAGE, err);
}

static int wake_each(const struct arguments *arguments, struct error *err)
{
    struct wake_body body = {.cold = option_given(arguments, "cold")};

    if (option_read_duration(arguments, "wait", &body.wait_for_room_ms, err) < 0)
        return error_pass(err);
    return act_on_each(arguments, "wake", wake_body_message(&body), err);
}

static int stop_each(const struct arguments *arguments, struct error *err)
{
    return act_on_each(arguments, option_given(arguments, "kill") ? "kill" : "stop", NO_MESSAGE,
                       err);
}

static int start_each(const struct arguments *arguments, struct error *err)
{
    return act_on_each(arguments, "start", NO_MESSAGE, err);
}

#define EACH_SANDBOX .synopsis = "ID...", .min_operands = 1, .max_operands = ANY_NUMBER

const struct command sandbox_commands[] = {
    {.name = "create",
     .summary = "Make a sandbox and print its id",
     .details = "Its network is closed but for what --allow opens.",
     .options = {create_options, json_options},
     .run = create},
    {.name = "ls",
     .summary = "List the sandboxes, newest first",
     .options = {list_options, filter_options, json_options},
     .run = list},
    {.name = "inspect",
     .synopsis = "ID",
     .summary = "Show all about a sandbox, as JSON",
     .options = {json_options},
     .min_operands = 1,
     .max_operands = 1,
     .run = inspect},
    {.name = "stats",
     .synopsis = "ID",
     .summary = "Show what a sandbox uses, as JSON",
     .options = {json_options},
     .min_operands = 1,
     .max_operands = 1,
     .run = show_stats},
    {.name = "idle",
     .synopsis = "ID DURATION|never",
     .summary = "Set how long a sandbox may go unused, counted from now",
     .min_operands = 2,
     .max_operands = 2,
     .run = set_idle_timeout},
    {.name = "rm",
     .synopsis = "[ID...]",
     .options = {filter_options, remove_options},
     .max_operands = ANY_NUMBER,
     .summary = "Delete sandboxes in any state, with their disks and output",
     .run = remove_each},
    {.name = "pause", EACH_SANDBOX, .summary = "Freeze sandboxes in memory", .run = pause_each},
    {.name = "suspend",
     EACH_SANDBOX,
     .summary = "Save sandboxes' memory and disks, and free their VMs",
     .run = suspend_each},
    {.name = "wake",
     EACH_SANDBOX,
     .summary = "Let paused or suspended sandboxes run on",
     .options = {wake_options},
     .run = wake_each},
    {.name = "stop",
     EACH_SANDBOX,
     .summary = "End sandboxes' processes and keep their disks",
     .options = {stop_options},
     .run = stop_each},
    {.name = "start", EACH_SANDBOX, .summary = "Boot stopped sandboxes", .run = start_each},
    {0},
};
