/* Commands that make, show and change sandboxes. */
#include "cli/client/sandboxes.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "cli/workspace/work.h"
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
    auto_json json_t *sandbox = NULL;

    if (client_get(client, &sandbox, err, "/v1/sandboxes/%s", id) < 0)
        return error_pass(err);
    print_json(sandbox);
    return 0;
}

static int create(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *description = NULL;
    auto_json json_t *handle = NULL;

    if (sandbox_describe(arguments, &description, err) < 0 || signals_catch(err) < 0 ||
        client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_create(&client, description, &handle, err) < 0)
        return error_pass(err);

    const char *id = json_get_text(handle, "sandbox_id", "");
    if (sandbox_prepare(&client, description, handle, arguments, err) < 0) {
        (void)sandbox_discard(&client, id);
        return error_pass(err);
    }
    if (option_given(arguments, "json"))
        return print_sandbox(&client, id, err);
    print_line(id);
    return 0;
}

static void add_row(struct table *table, const json_t *sandbox)
{
    const json_t *resources = json_object_get(sandbox, "effective_resources");
    const char *reason = json_get_text(sandbox, "state_reason", "");
    auto_free char *state =
        text_format(*reason ? "%s (%s)" : "%s", json_get_text(sandbox, "state", "-"), reason);
    auto_free char *cpus = text_format("%d", (int)json_get_integer(resources, "vcpu", 0));
    auto_free char *memory =
        text_format("%d MiB", (int)json_get_integer(resources, "memory_mib", 0));
    char age[AGE_SIZE];

    table_row(table, short_id(json_get_text(sandbox, "id", "-")),
              json_get_text(sandbox, "name", "-"), state, json_get_text(sandbox, "template", "-"),
              cpus, memory, format_age(json_get_text(sandbox, "created_at", NULL), age));
}

static int list_filtered(struct client *client, const struct arguments *arguments, json_t **ret,
                         struct error *err)
{
    auto_buffer struct buffer query = {0};
    auto_json json_t *checked = json_object();

    if (add_labels(arguments, checked, err) < 0)
        return error_pass(err);
    for (const struct option_rule *rule = filter_options; rule->name; rule++) {
        size_t position = 0;

        for (const char *value; (value = option_next(arguments, rule->name, &position));) {
            auto_free char *escaped = url_escaped(value);
            buffer_printf(&query, "%s=%s&", rule->name, escaped);
        }
    }
    if (client_list(client, "/v1/sandboxes", buffer_text(&query), ret, err) < 0)
        return error_pass(err);
    /* A server from before this member ignores the filters too, and all would be deleted. */
    if (query.len && json_array_size(*ret) && !json_object_get(json_array_get(*ret, 0), "ends_at"))
        return error_say(err, ENOTSUP, "the server is too old to filter; upgrade or restart it");
    return 0;
}

static int list(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *sandboxes = NULL;
    struct table table = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        list_filtered(&client, arguments, &sandboxes, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json")) {
        print_json(sandboxes);
    } else if (option_given(arguments, "quiet")) {
        for (size_t i = 0; i < json_array_size(sandboxes); i++)
            print_line(json_get_text(json_array_get(sandboxes, i), "id", ""));
    } else {
        table_row(&table, "ID", "NAME", "STATE", "TEMPLATE", "CPUS", "MEMORY", "CREATED");
        for (size_t i = 0; i < json_array_size(sandboxes); i++)
            add_row(&table, json_array_get(sandboxes, i));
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
    auto_json json_t *stats = NULL;
    auto_free char *id = NULL;

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &id, err) < 0 ||
        client_get(&client, &stats, err, "/v1/sandboxes/%s/stats", id) < 0)
        return error_pass(err);
    print_json(stats);
    return 0;
}

static int set_idle_timeout(const struct arguments *arguments, struct error *err)
{
    bool never = text_equal(arguments->operands[1], "never");
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *duration = NULL;
    auto_free char *id = NULL;

    if ((!never && parse_duration("the timeout", arguments->operands[1], &duration, err) < 0) ||
        client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &id, err) < 0)
        return error_pass(err);

    auto_free char *path = text_format("/v1/sandboxes/%s%s", id, never ? "" : ":set_timeout");
    auto_json json_t *body =
        never ? json_pack("{s{ss s{}}}", "auto_lifecycle", "mode", "set", "policy")
              : json_pack("{sO}", "timeout", duration);
    return never ? operate(&client, "PATCH", path, body, NULL, err)
                 : client_call(&client, &(struct request){"POST", path, body}, NULL, err);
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

/* A failure does not keep the others from their turn. No action means delete. */
static int act_on_each(const struct arguments *arguments, const char *action, const json_t *body,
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
    auto_json json_t *sandboxes = NULL;

    if (filters == (arguments->operand_count > 0))
        return error_say(err, EINVAL, "usage: berth rm ID..., or berth rm with --label or --state");
    if (!filters)
        return act_on_each(arguments, NULL, NULL, err);
    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        list_filtered(&client, arguments, &sandboxes, err) < 0)
        return error_pass(err);

    auto_free const char **ids =
        (const char **)alloc_zeroed((json_array_size(sandboxes) + 1) * sizeof(*ids));
    for (size_t i = 0; i < json_array_size(sandboxes); i++)
        ids[i] = json_get_text(json_array_get(sandboxes, i), "id", "");
    return act_on_each(&(struct arguments){arguments->options, arguments->option_count, ids}, NULL,
                       NULL, err);
}

static int pause_each(const struct arguments *arguments, struct error *err)
{
    return act_on_each(arguments, "pause", NULL, err);
}

static int suspend_each(const struct arguments *arguments, struct error *err)
{
    return act_on_each(arguments, "suspend", NULL, err);
}

static int wake_each(const struct arguments *arguments, struct error *err)
{
    auto_json json_t *body = json_pack("{sb}", "cold", option_given(arguments, "cold"));

    return add_times(arguments, body, err) < 0 ? error_pass(err)
                                               : act_on_each(arguments, "wake", body, err);
}

static int stop_each(const struct arguments *arguments, struct error *err)
{
    return act_on_each(arguments, option_given(arguments, "kill") ? "kill" : "stop", NULL, err);
}

static int start_each(const struct arguments *arguments, struct error *err)
{
    return act_on_each(arguments, "start", NULL, err);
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
