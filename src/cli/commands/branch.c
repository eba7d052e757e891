/* Snapshots, forks and rollbacks. */
#include "cli/client/operations.h"
#include "cli/client/references.h"
#include "cli/client/show.h"
#include "cli/commands/commands.h"
#include "cli/sandbox/create_options.h"
#include "cli/terminal/option_values.h"
#include "cli/terminal/print.h"
#include "lib/base/utf8.h"
#include "protocol/api/snapshots.h"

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

static int read_name(const struct arguments *arguments, const char **ret, struct error *err)
{
    *ret = option_value(arguments, "name");
    return text_is_utf8(*ret) ? 0 : error_say(err, EINVAL, "--name must be UTF-8");
}

static int schedule(struct client *client, const char *sandbox, const struct arguments *arguments,
                    struct error *err)
{
    struct schedule_body body = {0};

    if (text_equal(option_value(arguments, "every"), "never"))
        return sandbox_act(client, sandbox, "disable_snapshots", NO_MESSAGE, err);
    if (option_read_duration(arguments, "every", &body.interval_ms, err) < 0 ||
        option_read_count(arguments, "keep", "", &body.keep, err) < 0)
        return error_pass(err);
    return sandbox_act(client, sandbox, "enable_snapshots", schedule_body_message(&body), err);
}

static int take_snapshot(const struct arguments *arguments, struct error *err)
{
    bool is_periodic = option_given(arguments, "every");
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    auto_free char *sandbox = NULL;
    struct checkpoint_body body = {0};
    struct operation_handle handle = {0};

    if (option_given(arguments, is_periodic ? "name" : "keep"))
        return error_say(err, EINVAL, "--keep goes with --every, and --name does not");
    if (read_name(arguments, &body.name, err) < 0 ||
        client_open(&client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(&client, arguments->operands[0], &sandbox, err) < 0)
        return error_pass(err);
    if (is_periodic)
        return schedule(&client, sandbox, arguments, err);

    auto_free char *path = text_format("/v1/sandboxes/%s:checkpoint", sandbox);
    if (operate(&client, "POST", path, checkpoint_body_message(&body), &arena, &handle, err) < 0)
        return error_pass(err);

    const char *id = handle.snapshot_id ? handle.snapshot_id : "";
    if (option_given(arguments, "json"))
        return show_reply(&client, arena_format(&arena, "/v1/snapshots/%s", id), err);
    print_line(id);
    return 0;
}

static int list_snapshots(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    auto_free char *sandbox = NULL;
    struct snapshot_view_list snapshots = {0};
    struct table table = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        (arguments->operand_count &&
         sandbox_find(&client, arguments->operands[0], &sandbox, err) < 0))
        return error_pass(err);
    auto_free char *path =
        sandbox ? text_format("/v1/sandboxes/%s/snapshots", sandbox) : text_copy("/v1/snapshots");
    if (option_given(arguments, "json"))
        return show_list(&client, path, "", err);
    if (client_list(&client, path, "", &arena, snapshot_view_list_target(&snapshots), err) < 0)
        return error_pass(err);
    table_row(&table, "ID", "NAME", "SANDBOX", "KIND", "STATE", "SIZE", "CREATED");
    FOR_EACH (snapshot, snapshots) {
        char size[SIZE_TEXT_SIZE], age[AGE_SIZE];

        table_row(&table, short_id(snapshot->id), or_dash(snapshot->label),
                  short_id(snapshot->sandbox_id), snapshot->retention_tier, snapshot->state,
                  format_size(snapshot->size_bytes, size),
                  format_age(snapshot->created_at_ms, age));
    }
    table_finish(&table);
    return 0;
}

static int remove_snapshot(struct client *client, const char *id, struct error *err)
{
    auto_free char *path = text_format("/v1/snapshots/%s", id);

    return delete_path(client, path, err);
}

static int remove_snapshots(const struct arguments *arguments, struct error *err)
{
    return remove_all(arguments->operands, snapshot_find, remove_snapshot, err);
}

/* Each child that runs is printed even if another has failed, since the user must then delete it.
 */
static int report_children(struct client *client, const struct fork_view *forks, bool as_json,
                           struct error *err)
{
    auto_arena struct arena arena = {0};
    struct opaque_list running = {0};
    int code = 0;

    for (size_t i = 0; i < forks->children.count; i++) {
        const struct operation_handle *child = &forks->children.items[i];
        struct opaque sandbox = {0};

        if (await_operation(client, child, err) < 0 ||
            (as_json && client_get(client, &arena, opaque_target(&sandbox), err, "/v1/sandboxes/%s",
                                   child->sandbox_id) < 0)) {
            print_notice("fork %zu: %s", i + 1, err->text);
            code = EXIT_OWN_FAILURE;
        } else if (as_json) {
            LIST_ADD(&arena, &running, sandbox);
        } else {
            print_line(child->sandbox_id);
        }
    }
    if (as_json)
        print_as_json(opaque_list_message(&running));
    return code;
}

static int make_forks(const struct arguments *arguments, struct error *err)
{
    struct fork_body body = {.network_closed = option_given(arguments, "closed"),
                             .unique_name = true};
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    auto_free char *source = NULL;
    struct fork_view forks = {0};

    if (option_read_count(arguments, "count", "", &body.count, err) < 0 ||
        read_name(arguments, &body.name, err) < 0 ||
        read_environment(arguments, &arena, &body.env, err) < 0 ||
        read_policy(arguments, &arena, &body.settings.policy, err) < 0 ||
        option_read_duration(arguments, "max-lifetime", &body.settings.lifetime_ms, err) < 0 ||
        option_read_duration(arguments, "wait", &body.wait_for_room_ms, err) < 0 ||
        client_open(&client, START_IF_NEEDED, err) < 0 ||
        source_find(&client, arguments->operands[0], &source, err) < 0)
        return error_pass(err);

    auto_free char *path = text_format("%s/%s:fork", collection_of(source), source);
    struct request request = {"POST", path, fork_body_message(&body), "Prefer: wait=30"};
    if (client_call(&client, &request, &arena, fork_view_target(&forks), err) < 0)
        return error_pass(err);
    return report_children(&client, &forks, option_given(arguments, "json"), err);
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

    struct rollback_body body = {.snapshot_name = snapshot};
    return sandbox_act(&client, sandbox, "rollback", rollback_body_message(&body), err);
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
