/* Snapshots, forks and rollbacks. */
#include "cli/client/sandboxes.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"

static const struct option_rule snapshot_options[] = {
    {"name", 0, "NAME", "a name to use in place of the id"},
    {"every", 0, "DURATION", "from now on take one every 30s, 5m or 2h; or never"},
    {"keep", 0, "N", "how many of those to keep (default: 5)"},
    {0},
};

static const struct option_rule fork_options[] = {
    {"count", 'n', "N", "how many (default: 1)"},
    {"name", 0, "NAME", "its name; of several, NAME-1, NAME-2 and so on"},
    {"env", 'e', "KEY[=VALUE]", "set a variable for new commands; repeatable"},
    {"closed", 0, NULL, "close the network, so that no copy repeats an outside action"},
    {"allow", 0, "DEST", "in place of the inherited policy, as for `berth create`"},
    {"deny", 0, "DEST", "close part of what --allow opens"},
    LIFETIME_OPTION,
    ROOM_OPTION,
    {0},
};

static int add_name(const struct arguments *arguments, json_t *body, struct error *err)
{
    const char *name = option_value(arguments, "name");

    if (name && json_object_set_new(body, "name", json_string(name)) < 0)
        return error_say(err, EINVAL, "--name must be UTF-8");
    return 0;
}

static int add_count(const struct arguments *arguments, const char *name, json_t *body,
                     struct error *err)
{
    const char *text = option_value(arguments, name);
    int64_t count;

    if (!text)
        return 0;
    if (!text_to_integer(text, 1, INT32_MAX, &count))
        return error_say(err, EINVAL, "--%s takes a whole number above 0, not '%s'", name, text);
    return json_object_set_new(body, name, json_integer(count));
}

static int schedule(struct client *client, const char *sandbox, const struct arguments *arguments,
                    struct error *err)
{
    const char *every = option_value(arguments, "every");
    json_t *interval = NULL;

    if (text_equal(every, "never"))
        return sandbox_act(client, sandbox, "disable_snapshots", NULL, err);
    if (parse_duration("--every", every, &interval, err) < 0)
        return error_pass(err);
    auto_json json_t *body = json_pack("{so}", "interval", interval);
    if (add_count(arguments, "keep", body, err) < 0)
        return error_pass(err);
    return sandbox_act(client, sandbox, "enable_snapshots", body, err);
}

static int take_snapshot(const struct arguments *arguments, struct error *err)
{
    bool is_periodic = option_given(arguments, "every");
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *body = json_object();
    auto_json json_t *handle = NULL;
    auto_json json_t *snapshot = NULL;
    auto_free char *sandbox = NULL;

    if (option_given(arguments, is_periodic ? "name" : "keep"))
        return error_say(err, EINVAL, "--keep goes with --every, and --name does not");
    if (add_name(arguments, body, err) < 0 || client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &sandbox, err) < 0)
        return error_pass(err);
    if (is_periodic)
        return schedule(&client, sandbox, arguments, err);

    auto_free char *path = text_format("/v1/sandboxes/%s:checkpoint", sandbox);
    if (operate(&client, "POST", path, body, &handle, err) < 0)
        return error_pass(err);
    const char *id = json_get_text(handle, "snapshot_id", "");
    if (!option_given(arguments, "json"))
        print_line(id);
    else if (client_get(&client, &snapshot, err, "/v1/snapshots/%s", id) < 0)
        return error_pass(err);
    else
        print_json(snapshot);
    return 0;
}

static int list_snapshots(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *snapshots = NULL;
    auto_free char *sandbox = NULL;
    struct table table = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        (arguments->operand_count &&
         sandbox_find(&client, arguments->operands[0], &sandbox, err) < 0))
        return error_pass(err);
    auto_free char *path =
        sandbox ? text_format("/v1/sandboxes/%s/snapshots", sandbox) : text_copy("/v1/snapshots");
    if (client_list(&client, path, "", &snapshots, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json")) {
        print_json(snapshots);
        return 0;
    }
    table_row(&table, "ID", "NAME", "SANDBOX", "KIND", "STATE", "SIZE", "CREATED");
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        const json_t *snapshot = json_array_get(snapshots, i);
        char size[SIZE_TEXT_SIZE], age[AGE_SIZE];

        table_row(&table, short_id(json_get_text(snapshot, "id", "-")),
                  json_get_text(snapshot, "label", "-"),
                  short_id(json_get_text(snapshot, "sandbox_id", "-")),
                  json_get_text(snapshot, "retention_tier", "-"),
                  json_get_text(snapshot, "state", "-"),
                  format_size(json_get_integer(snapshot, "size_bytes", 0), size),
                  format_age(json_get_text(snapshot, "created_at", NULL), age));
    }
    table_finish(&table);
    return 0;
}

static int remove_snapshot(struct client *client, const char *id, struct error *err)
{
    auto_free char *path = text_format("/v1/snapshots/%s", id);

    return client_call(client, &(struct request){"DELETE", path}, NULL, err);
}

static int remove_snapshots(const struct arguments *arguments, struct error *err)
{
    return remove_all(arguments->operands, snapshot_find, remove_snapshot, err);
}

/* Each child that runs is printed, also if another failed, since it is then the user's to delete.
 */
static int report_children(struct client *client, const json_t *children, bool as_json,
                           struct error *err)
{
    auto_json json_t *running = json_array();
    int code = 0;

    for (size_t i = 0; i < json_array_size(children); i++) {
        const json_t *handle = json_array_get(children, i);
        const char *id = json_get_text(handle, "sandbox_id", "");
        json_t *sandbox = NULL;

        if (await_operation(client, handle, err) < 0 ||
            (as_json && client_get(client, &sandbox, err, "/v1/sandboxes/%s", id) < 0)) {
            print_notice("fork %zu: %s", i + 1, err->text);
            code = EXIT_OWN_FAILURE;
        } else if (as_json) {
            (void)json_array_append_new(running, sandbox);
        } else {
            print_line(id);
        }
    }
    if (as_json)
        print_json(running);
    return code;
}

static int make_forks(const struct arguments *arguments, struct error *err)
{
    auto_json json_t *body = json_pack("{sb sb}", "network_closed",
                                       option_given(arguments, "closed"), "unique_name", true);
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *forks = NULL;
    auto_free char *source = NULL;

    if (add_count(arguments, "count", body, err) < 0 || add_name(arguments, body, err) < 0 ||
        add_environment(arguments, body, err) < 0 || add_policy(arguments, body, err) < 0 ||
        add_times(arguments, body, err) < 0 || client_open(&client, START_IF_NEEDED, err) < 0 ||
        source_find(&client, arguments->operands[0], &source, err) < 0)
        return error_pass(err);

    auto_free char *path = text_format("%s/%s:fork", collection_of(source), source);
    if (client_call(&client, &(struct request){"POST", path, body, "Prefer: wait=30"}, &forks,
                    err) < 0)
        return error_pass(err);
    return report_children(&client, json_object_get(forks, "children"),
                           option_given(arguments, "json"), err);
}

static int roll_back(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *sandbox = NULL;
    auto_free char *snapshot = NULL;

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &sandbox, err) < 0)
        return error_pass(err);

    /* A name that other sandboxes use too means this one's. */
    auto_free char *own = text_format("%s@%s", sandbox, arguments->operands[1]);
    if (snapshot_find(&client, own, &snapshot, err) < 0 &&
        (err->code != ENOENT || snapshot_find(&client, arguments->operands[1], &snapshot, err) < 0))
        return error_pass(err);
    auto_json json_t *body = json_pack("{ss}", "snapshot_name", snapshot);
    return sandbox_act(&client, sandbox, "rollback", body, err);
}

/* Names of two words come before the one that they begin with. */
const struct command branch_commands[] = {
    {.name = "snapshot ls",
     .synopsis = "[ID]",
     .summary = "List snapshots, newest first",
     .options = {json_options},
     .max_operands = 1,
     .run = list_snapshots},
    {.name = "snapshot rm",
     .synopsis = "SNAPSHOT...",
     .summary = "Delete snapshots, in any order",
     .min_operands = 1,
     .max_operands = ANY_NUMBER,
     .run = remove_snapshots},
    {.name = "snapshot",
     .synopsis = "ID",
     .summary = "Save a sandbox's memory and disk, and print the snapshot's id",
     .details =
         "The snapshot outlives its sandbox. SANDBOX@NAME names it where NAME alone is not enough.",
     .options = {snapshot_options, json_options},
     .min_operands = 1,
     .max_operands = 1,
     .run = take_snapshot},
    {.name = "fork",
     .synopsis = "ID|SNAPSHOT",
     .summary = "Make copies in which the processes go on, and print their ids",
     .options = {fork_options, json_options},
     .min_operands = 1,
     .max_operands = 1,
     .run = make_forks},
    {.name = "rollback",
     .synopsis = "ID SNAPSHOT",
     .summary = "Put a sandbox's memory and disk back as a snapshot has them",
     .min_operands = 2,
     .max_operands = 2,
     .run = roll_back},
    {0},
};
