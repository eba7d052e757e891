/* Commands about what a cluster holds and its database does not name. */
#include "cli/client/references.h"
#include "cli/client/show.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"
#include "protocol/api/admin.h"

static int fetch_orphans(struct client *client, struct arena *arena, struct orphan_view_list *ret,
                         struct error *err)
{
    return client_list(client, "/v1/orphans", "", arena, orphan_view_list_target(ret), err);
}

static void add_row(struct table *table, const struct orphan_view *orphan)
{
    int64_t bytes = integer_or(orphan->size_bytes, -1);
    char size[SIZE_TEXT_SIZE], time[TIMESTAMP_SIZE];

    table_row(table, short_id(orphan->id), orphan->kind, short_id(or_dash(orphan->sandbox_id)),
              or_dash(orphan->project), or_dash(orphan->name), short_id(or_dash(orphan->node_id)),
              bytes < 0 ? "-" : format_size(bytes, size),
              format_time(orphan->created_at_ms, "-", time));
}

static int list(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct orphan_view_list orphans = {0};
    struct table table = {0};

    if (client_open(&client, NEVER_START, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json"))
        return show_list(&client, "/v1/orphans", "", err);
    if (fetch_orphans(&client, &arena, &orphans, err) < 0)
        return error_pass(err);
    table_row(&table, "ID", "KIND", "SANDBOX", "PROJECT", "NAME", "NODE", "SIZE", "CREATED");
    FOR_EACH (orphan, orphans)
        add_row(&table, orphan);
    table_finish(&table);
    return 0;
}

static int find(struct orphan_view_list orphans, const char *reference, const char **ret,
                struct error *err)
{
    size_t count = 0;

    FOR_EACH (orphan, orphans) {
        if (text_equal(orphan->id, reference) || text_equal(short_id(orphan->id), reference)) {
            *ret = orphan->id;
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
    auto_arena struct arena arena = {0};
    struct orphan_view_list orphans = {0};
    const char *id = NULL;

    if (client_open(&client, NEVER_START, err) < 0 ||
        fetch_orphans(&client, &arena, &orphans, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < arguments->operand_count; i++) {
        if (find(orphans, arguments->operands[i], &id, err) < 0)
            return error_pass(err);

        auto_free char *path = text_format("/v1/orphans/%s%s", id, action);
        if (client_send(&client, &(struct request){method, path, .time_limit_s = FOREVER}, err) < 0)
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
