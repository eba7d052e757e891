/* The operator's commands about projects and tokens. */
#include "cli/client/references.h"
#include "cli/client/show.h"
#include "cli/commands/commands.h"
#include "cli/terminal/option_values.h"
#include "cli/terminal/print.h"
#include "protocol/api/projects.h"

static const struct option_rule quota_options[] = {
    {"sandboxes", 0, "N", "sandboxes, in any state"},
    {"memory", 0, "MIB", "the memory of all those"},
    {"snapshots", 0, "N", "snapshots that were asked for"},
    {"volumes", 0, "MIB", "the size of all volumes"},
    {"disk", 0, "MIB", "the size of all disks, volumes, snapshots and templates"},
    {0},
};

static const struct option_rule token_options[] = {
    {"project", 0, "NAME", "the project that it acts in (default: default)"},
    {"sandbox", 0, "ID", "the only sandbox that it may use"},
    {"read-only", 0, NULL, "it may look, and change nothing"},
    {"expires", 0, "DURATION", "such as 12h or 30d (default: never)"},
    {"name", 0, "NAME", "what it is for"},
    {0},
};

static int find_project(struct client *client, const char *name, char **ret, struct error *err)
{
    auto_free char *escaped = url_escaped(name);

    *ret = text_format("/v1/projects/%s", escaped);
    return 0;
}

static int fetch_projects(struct client *client, struct arena *arena, struct project_view_list *ret,
                          struct error *err)
{
    return client_list(client, "/v1/projects", "", arena, project_view_list_target(ret), err);
}

static int read_quota(const struct arguments *arguments, const char *option,
                      struct optional_integer *quota, struct error *err)
{
    const char *text = option_value(arguments, option);

    if (!text)
        return 0;
    quota->is_set = !text_equal(text, "none");
    if (quota->is_set && !text_to_integer(text, 0, INT32_MAX, &quota->value))
        return error_say(err, EINVAL, "--%s takes a whole number or none, not '%s'", option, text);
    return 0;
}

/* A PUT replaces all quotas, so those that no option names are sent again as they are. */
static int set_project(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    auto_free char *path = NULL;
    struct project_view_list projects = {0};
    struct project_body body = {0};
    struct quotas *quotas = &body.quotas.limits;

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        fetch_projects(&client, &arena, &projects, err) < 0)
        return error_pass(err);
    FOR_EACH (project, projects) {
        if (text_equal(project->name, arguments->operands[0]))
            *quotas = project->quotas;
    }
    if (read_quota(arguments, "sandboxes", &quotas->sandboxes, err) < 0 ||
        read_quota(arguments, "memory", &quotas->memory_mib, err) < 0 ||
        read_quota(arguments, "snapshots", &quotas->snapshots, err) < 0 ||
        read_quota(arguments, "volumes", &quotas->volume_mib, err) < 0 ||
        read_quota(arguments, "disk", &quotas->disk_mib, err) < 0)
        return error_pass(err);
    (void)find_project(&client, arguments->operands[0], &path, err);
    return client_send(&client, &(struct request){"PUT", path, project_body_message(&body)}, err);
}

static const char *format_use(int64_t used, struct optional_integer quota, struct arena *arena)
{
    return quota.is_set
               ? arena_format(arena, "%lld of %lld", (long long)used, (long long)quota.value)
               : arena_format(arena, "%lld", (long long)used);
}

static int list_projects(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct project_view_list projects = {0};
    struct table table = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json"))
        return show_list(&client, "/v1/projects", "", err);
    if (fetch_projects(&client, &arena, &projects, err) < 0)
        return error_pass(err);
    table_row(&table, "PROJECT", "SANDBOXES", "MEMORY, MIB", "SNAPSHOTS", "VOLUMES, MIB",
              "DISK, MIB");
    FOR_EACH (project, projects) {
        const struct project_usage *usage = &project->usage;
        const struct quotas *quotas = &project->quotas;

        table_row(&table, project->name, format_use(usage->sandboxes, quotas->sandboxes, &arena),
                  format_use(usage->memory_mib, quotas->memory_mib, &arena),
                  format_use(usage->snapshots, quotas->snapshots, &arena),
                  format_use(usage->volume_mib, quotas->volume_mib, &arena),
                  format_use(usage->disk_mib, quotas->disk_mib, &arena));
    }
    table_finish(&table);
    return 0;
}

static int remove_projects(const struct arguments *arguments, struct error *err)
{
    return remove_all(arguments->operands, find_project, delete_path, err);
}

static int create_token(const struct arguments *arguments, struct error *err)
{
    const char *reference = option_value(arguments, "sandbox");
    struct token_body body = {.read_only = option_given(arguments, "read-only")};
    struct request request = {"POST", "/v1/tokens", token_body_message(&body)};
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    auto_free char *sandbox = NULL;
    struct token_view token = {0};

    if (option_read_text(arguments, "name", &body.name, err) < 0 ||
        option_read_duration(arguments, "expires", &body.expires_in_ms, err) < 0 ||
        client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);
    client.project = option_value(arguments, "project");
    if (reference && sandbox_find(&client, reference, &sandbox, err) < 0)
        return error_pass(err);
    body.sandbox_id = sandbox;
    if (client_call(&client, &request, &arena, token_view_target(&token), err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json"))
        print_whole(token.whole);
    else
        print_line(token.token ? token.token : "");
    return 0;
}

static int fetch_tokens(struct client *client, struct arena *arena, struct token_view_list *ret,
                        struct error *err)
{
    return client_list(client, "/v1/tokens", "", arena, token_view_list_target(ret), err);
}

static int list_tokens(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct token_view_list tokens = {0};
    struct table table = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json"))
        return show_list(&client, "/v1/tokens", "", err);
    if (fetch_tokens(&client, &arena, &tokens, err) < 0)
        return error_pass(err);
    table_row(&table, "ID", "NAME", "PROJECT", "SANDBOX", "ACCESS", "EXPIRES");
    FOR_EACH (token, tokens) {
        char time[TIMESTAMP_SIZE];

        table_row(&table, short_id(token->id), or_dash(token->name), token->project,
                  token->sandbox_id ? short_id(token->sandbox_id) : "all",
                  token->read_only ? "read-only" : "full",
                  format_time(token->expires_at_ms, "never", time));
    }
    table_finish(&table);
    return 0;
}

static int find_token(struct client *client, const char *reference, char **ret, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct token_view_list tokens = {0};
    const char *found = NULL;

    if (fetch_tokens(client, &arena, &tokens, err) < 0)
        return error_pass(err);
    FOR_EACH (token, tokens) {
        if (!text_equal(reference, token->id) && !text_equal(reference, short_id(token->id)) &&
            !text_equal(reference, token->name))
            continue;
        if (found)
            return error_say(err, EINVAL, "several tokens have that name; give an id");
        found = token->id;
    }
    if (!found)
        return error_say(err, ENOENT, "no token has that name or id; `berth token ls` lists them");
    *ret = text_format("/v1/tokens/%s", found);
    return 0;
}

static int revoke_tokens(const struct arguments *arguments, struct error *err)
{
    return remove_all(arguments->operands, find_token, delete_path, err);
}

const struct command project_commands[] = {
    {.name = "project set",
     .synopsis = "NAME",
     .summary = "Make a project, or change its quotas",
     .details =
         "A quota of none lifts it. With the operator's token, BERTH_PROJECT makes any command\n"
         "act in that project.",
     .options = {quota_options},
     .min_operands = 1,
     .max_operands = 1,
     .run = set_project},
    {.name = "project ls",
     .summary = "List projects and what they have",
     .options = {json_options},
     .run = list_projects},
    {.name = "project rm",
     .synopsis = "NAME...",
     .summary = "Delete empty projects, with their tokens and secrets",
     .min_operands = 1,
     .max_operands = ANY_NUMBER,
     .run = remove_projects},
    {.name = "token create",
     .summary = "Make a token, and print it this once",
     .options = {token_options, json_options},
     .run = create_token},
    {.name = "token ls", .summary = "List tokens", .options = {json_options}, .run = list_tokens},
    {.name = "token revoke",
     .synopsis = "ID|NAME...",
     .summary = "Revoke tokens",
     .min_operands = 1,
     .max_operands = ANY_NUMBER,
     .run = revoke_tokens},
    {0},
};
