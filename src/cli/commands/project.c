/* The operator's commands about projects and tokens. */
#include "cli/client/references.h"
#include "cli/client/sandboxes.h"
#include "cli/commands/commands.h"
#include "cli/sandbox/create_options.h"
#include "cli/terminal/print.h"

static const struct option_rule quota_options[] = {
    {"sandboxes", 0, "N", "sandboxes, in any state"},
    {"memory", 0, "MIB", "the memory of all those"},
    {"snapshots", 0, "N", "snapshots that were asked for"},
    {"volumes", 0, "MIB", "the size of all volumes"},
    {"disk", 0, "MIB", "the size of all disks, volumes, snapshots and templates"},
    {0},
};

/* In the order of their options. */
static const char *const quotas[] = {"sandboxes", "memory_mib", "snapshots", "volume_mib",
                                     "disk_mib"};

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

static int list_all(struct client *client, const char *path, json_t **ret, struct error *err)
{
    return client_open(client, START_IF_NEEDED, err) < 0 ? error_pass(err)
                                                         : client_list(client, path, "", ret, err);
}

static int set_project(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *body = json_pack("{s{}}", "quotas");
    auto_json json_t *projects = NULL;
    auto_free char *path = NULL;
    json_t *limits = json_object_get(body, "quotas");

    if (list_all(&client, "/v1/projects", &projects, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(projects); i++) {
        if (text_equal(json_get_text(json_array_get(projects, i), "name", NULL),
                       arguments->operands[0]))
            json_object_update(limits, json_object_get(json_array_get(projects, i), "quotas"));
    }
    for (size_t i = 0; i < COUNT_OF(quotas); i++) {
        const char *text = option_value(arguments, quota_options[i].name);
        int64_t limit = -1;

        if (text && !text_equal(text, "none") && !text_to_integer(text, 0, INT32_MAX, &limit))
            return error_say(err, EINVAL, "--%s takes a whole number or none, not '%s'",
                             quota_options[i].name, text);
        if (text)
            json_object_set_new(limits, quotas[i], limit < 0 ? json_null() : json_integer(limit));
    }
    (void)find_project(&client, arguments->operands[0], &path, err);
    return client_call(&client, &(struct request){"PUT", path, body}, NULL, err);
}

static char *format_use(const json_t *project, const char *quota)
{
    long long limit = json_get_integer(json_object_get(project, "quotas"), quota, -1);

    return text_format(limit < 0 ? "%lld" : "%lld of %lld",
                       (long long)json_get_integer(json_object_get(project, "usage"), quota, 0),
                       limit);
}

static int list_projects(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *projects = NULL;
    struct table table = {0};

    if (list_all(&client, "/v1/projects", &projects, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json")) {
        print_json(projects);
        return 0;
    }
    table_row(&table, "PROJECT", "SANDBOXES", "MEMORY, MIB", "SNAPSHOTS", "VOLUMES, MIB",
              "DISK, MIB");
    for (size_t i = 0; i < json_array_size(projects); i++) {
        const json_t *project = json_array_get(projects, i);
        auto_free char *sandboxes = format_use(project, quotas[0]),
                       *memory = format_use(project, quotas[1]);
        auto_free char *snapshots = format_use(project, quotas[2]),
                       *volumes = format_use(project, quotas[3]),
                       *disk = format_use(project, quotas[4]);

        table_row(&table, json_get_text(project, "name", ""), sandboxes, memory, snapshots, volumes,
                  disk);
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
    const char *reference = option_value(arguments, "sandbox"),
               *life = option_value(arguments, "expires");
    auto_json json_t *body = json_pack("{sb}", "read_only", option_given(arguments, "read-only"));
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *duration = NULL, *token = NULL;
    auto_free char *sandbox = NULL;

    if (add_option_text(arguments, "name", body, "name", err) < 0 ||
        (life && parse_duration("--expires", life, &duration, err) < 0) ||
        client_open(&client, START_IF_NEEDED, err) < 0)
        return error_pass(err);
    client.project = option_value(arguments, "project");
    if (reference && sandbox_find(&client, reference, &sandbox, err) < 0)
        return error_pass(err);
    json_object_update_new(body,
                           json_pack("{sO* ss*}", "expires_in", duration, "sandbox_id", sandbox));
    if (client_call(&client, &(struct request){"POST", "/v1/tokens", body}, &token, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json"))
        print_json(token);
    else
        print_line(json_get_text(token, "token", ""));
    return 0;
}

static int list_tokens(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *tokens = NULL;
    struct table table = {0};

    if (list_all(&client, "/v1/tokens", &tokens, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json")) {
        print_json(tokens);
        return 0;
    }
    table_row(&table, "ID", "NAME", "PROJECT", "SANDBOX", "ACCESS", "EXPIRES");
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const json_t *token = json_array_get(tokens, i);
        const char *sandbox = json_get_text(token, "sandbox_id", NULL);

        table_row(&table, short_id(json_get_text(token, "id", "")),
                  json_get_text(token, "name", "-"), json_get_text(token, "project", ""),
                  sandbox ? short_id(sandbox) : "all",
                  json_get_flag(token, "read_only", false) ? "read-only" : "full",
                  json_get_text(token, "expires_at", "never"));
    }
    table_finish(&table);
    return 0;
}

static int find_token(struct client *client, const char *reference, char **ret, struct error *err)
{
    auto_json json_t *tokens = NULL;
    const char *found = NULL;

    if (client_list(client, "/v1/tokens", "", &tokens, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const char *id = json_get_text(json_array_get(tokens, i), "id", "");

        if (!text_equal(reference, id) && !text_equal(reference, short_id(id)) &&
            !text_equal(reference, json_get_text(json_array_get(tokens, i), "name", NULL)))
            continue;
        if (found)
            return error_say(err, EINVAL, "several tokens have that name; give an id");
        found = id;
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
