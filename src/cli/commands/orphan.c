/* Commands about what a cluster holds and its database does not name. */
#include "cli/client/client.h"
#include "cli/client/sandboxes.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"

static int open_and_list(struct client *client, json_t **ret, struct error *err)
{
    if (client_open(client, NEVER_START, err) < 0)
        return error_pass(err);
    return client_list(client, "/v1/orphans", "", ret, err);
}

static void add_row(struct table *table, const json_t *orphan)
{
    int64_t bytes = json_get_integer(orphan, "size_bytes", -1);
    char size[SIZE_TEXT_SIZE];

    table_row(table, short_id(json_get_text(orphan, "id", "-")), json_get_text(orphan, "kind", "-"),
              short_id(json_get_text(orphan, "sandbox_id", "-")),
              json_get_text(orphan, "project", "-"), json_get_text(orphan, "name", "-"),
              short_id(json_get_text(orphan, "node_id", "-")),
              bytes < 0 ? "-" : format_size(bytes, size), json_get_text(orphan, "created_at", "-"));
}

static int list(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *orphans = NULL;
    struct table table = {0};

    if (open_and_list(&client, &orphans, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json")) {
        print_json(orphans);
        return 0;
    }
    table_row(&table, "ID", "KIND", "SANDBOX", "PROJECT", "NAME", "NODE", "SIZE", "CREATED");
    for (size_t i = 0; i < json_array_size(orphans); i++)
        add_row(&table, json_array_get(orphans, i));
    table_finish(&table);
    return 0;
}

static int find(const json_t *orphans, const char *reference, const char **ret, struct error *err)
{
    size_t count = 0;

    for (size_t i = 0; i < json_array_size(orphans); i++) {
        const char *id = json_get_text(json_array_get(orphans, i), "id", "");

        if (text_equal(id, reference) || text_equal(short_id(id), reference)) {
            *ret = id;
            count++;
        }
    }
    if (count != 1)
        return error_say(err, ENOENT, "%s '%s'; take an id from `berth orphan ls --json`",
                         count ? "several orphans have the short id" : "there is no orphan",
                         reference);
    return 0;
}

static int act_on_each(const struct arguments *arguments, const char *method, const char *action,
                       struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *orphans = NULL;
    const char *id = NULL;

    if (open_and_list(&client, &orphans, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < arguments->operand_count; i++) {
        if (find(orphans, arguments->operands[i], &id, err) < 0)
            return error_pass(err);

        auto_free char *path = text_format("/v1/orphans/%s%s", id, action);
        if (client_call(&client, &(struct request){method, path, .time_limit_s = FOREVER}, NULL,
                        err) < 0)
            return error_wrap(err, "orphan %s", short_id(id));
    }
    return 0;
}

static int restore(const struct arguments *arguments, struct error *err)
{
    return act_on_each(arguments, "POST", ":restore", err);
}

static int delete_orphans(const struct arguments *arguments, struct error *err)
{
    return act_on_each(arguments, "DELETE", "", err);
}

#define SOME_ORPHANS .synopsis = "ORPHAN...", .min_operands = 1, .max_operands = ANY_NUMBER

const struct command orphan_commands[] = {
    {.name = "orphan ls",
     .summary = "List what a cluster holds and its database does not name",
     .details = "Orphans come of a database that was restored from a backup, or of a lost node\n"
                "that has returned. They stay until you restore or delete them.",
     .options = {json_options},
     .run = list},
    {.name = "orphan restore",
     SOME_ORPHANS,
     .summary = "Give orphans their place in the database",
     .details =
         "A state becomes the present one of its sandbox, which must not be running, and\n"
         "the present one becomes an orphan. A volume goes to the project that BERTH_PROJECT\n"
         "names.",
     .run = restore},
    {.name = "orphan rm",
     SOME_ORPHANS,
     .summary = "Delete orphans for good",
     .run = delete_orphans},
    {0},
};
