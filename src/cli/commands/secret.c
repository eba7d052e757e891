/* Secrets. A value comes from stdin or the environment, never from the command line. */
#include "cli/client/sandboxes.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"
#include "lib/policy/secrets.h"

#define BLANKS " \t\r\n"

static const struct option_rule owner_options[] = {
    {"sandbox", 0, "SANDBOX", "a secret of this sandbox alone, which has it at once"},
    {0},
};

static const struct option_rule set_options[] = {
    {"host", 0, "HOST[:PORT]", "where it may go: NAME, *.NAME or ADDRESS; repeatable"},
    {"method", 0, "METHOD", "only in these requests; repeatable"},
    {"path", 0, "PREFIX", "only below these paths; repeatable"},
    {"header", 0, "NAME", "in these headers, in place of the usual ones; repeatable"},
    {"query", 0, "NAME", "also as the value of this query parameter; repeatable"},
    {"plain-http", 0, NULL, "also without TLS"},
    {"expires", 0, "DURATION", "stop using it after so long"},
    {"from-env", 0, "VARIABLE", "take the value from there, not from stdin"},
    {"aws", 0, NULL, "sign requests with the key pair in your AWS_ variables"},
    {0},
};

/* Opens the client too. */
static int find_collection(struct client *client, const struct arguments *arguments, char **ret,
                           struct error *err)
{
    const char *owner = option_value(arguments, "sandbox");
    auto_free char *id = NULL;

    if (client_open(client, START_IF_NEEDED, err) < 0 ||
        (owner && sandbox_find(client, owner, &id, err) < 0))
        return error_pass(err);
    *ret = id ? text_format("/v1/sandboxes/%s/secrets", id) : text_copy("/v1/secrets");
    return 0;
}

static int call_on_secret(const struct arguments *arguments, const char *method, const json_t *body,
                          struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *collection = NULL;

    if (find_collection(&client, arguments, &collection, err) < 0)
        return error_pass(err);
    auto_free char *path = text_format("%s/%s", collection, arguments->operands[0]);
    return client_call(&client, &(struct request){method, path, body, .time_limit_s = FOREVER},
                       NULL, err);
}

/* The word is not quoted: by mistake it may be NAME=VALUE. */
static int check_name(const char *name, struct error *err)
{
    return secret_is_name(name) ? 0
                                : error_say(err, EINVAL,
                                            "a secret's name is letters, digits and _, with no "
                                            "digit first; its value goes to stdin");
}

static int read_text(const char *variable, struct buffer *into, struct error *err)
{
    if (!variable && !isatty(STDIN_FILENO))
        return io_read_to_end(STDIN_FILENO, (size_t)2 * SECRET_VALUE_LIMIT, into) < 0
                   ? error_say(err, EINVAL, "stdin must give a value of at most %d bytes",
                               SECRET_VALUE_LIMIT)
                   : 0;

    const char *text = variable ? getenv(variable) : getpass("Value: ");
    if (!text)
        return error_say(err, EINVAL, "%s",
                         variable ? "the variable that --from-env names is not set"
                                  : "the terminal gave no value");
    buffer_append(into, bytes_of_text(text));
    return 0;
}

static int add_value(const struct arguments *arguments, json_t *body, struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (option_given(arguments, "aws")) {
        const char *token = getenv("AWS_SESSION_TOKEN");
        json_t *pair = json_pack("{ss ss ss*}", "access_key_id", getenv("AWS_ACCESS_KEY_ID"),
                                 "secret_access_key", getenv("AWS_SECRET_ACCESS_KEY"),
                                 "session_token", token && *token ? token : NULL);
        return json_object_set_new(body, "aws", pair) < 0
                   ? error_say(err, EINVAL,
                               "--aws needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to be set")
                   : 0;
    }
    if (read_text(option_value(arguments, "from-env"), &text, err) < 0)
        return error_pass(err);

    const char *start = buffer_text(&text), *end = start + text.len;
    start += text_starts_with(start, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    start += strspn(start, BLANKS);
    while (end > start && end[-1] && strchr(BLANKS, end[-1]))
        end--;
    if (memchr(start, '\0', end - start) ||
        json_object_set_new(body, "value", json_stringn(start, end - start)) < 0)
        return error_say(err, EINVAL, "the value must be UTF-8 text");
    return 0;
}

static int set_secret(const struct arguments *arguments, struct error *err)
{
    static const char *const lists[][2] = {{"host", "hosts"},
                                           {"method", "methods"},
                                           {"path", "paths"},
                                           {"header", "headers"},
                                           {"query", "query_parameters"}};
    const char *expiry = option_value(arguments, "expires");
    auto_json json_t *body = json_object();
    json_t *lifetime = NULL;

    if (check_name(arguments->operands[0], err) < 0 ||
        (expiry && parse_duration("--expires", expiry, &lifetime, err) < 0))
        return error_pass(err);
    (void)json_object_set_new(body, "expires_in", lifetime);
    if (option_given(arguments, "plain-http"))
        json_object_set_new(body, "plain_http", json_true());
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (add_option_list(arguments, lists[i][0], body, lists[i][1], err) < 0)
            return error_pass(err);
    }
    return add_value(arguments, body, err) < 0 ? error_pass(err)
                                               : call_on_secret(arguments, "PUT", body, err);
}

static int remove_secret(const struct arguments *arguments, struct error *err)
{
    return check_name(arguments->operands[0], err) < 0
               ? error_pass(err)
               : call_on_secret(arguments, "DELETE", NULL, err);
}

static int list_secrets(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *collection = NULL;
    auto_json json_t *secrets = NULL;
    struct table table = {0};
    const json_t *secret;
    size_t i;

    if (find_collection(&client, arguments, &collection, err) < 0 ||
        client_list(&client, collection, "", &secrets, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json")) {
        print_json(secrets);
        return 0;
    }
    table_row(&table, "NAME", "KIND", "HOSTS", "EXPIRES", "SET");
    json_array_foreach (secrets, i, secret) {
        auto_free char *hosts = format_list(json_object_get(secret, "hosts"));
        char age[AGE_SIZE];

        table_row(&table, json_get_text(secret, "name", "-"), json_get_text(secret, "kind", "-"),
                  hosts, json_get_text(secret, "expires_at", "never"),
                  format_age(json_get_text(secret, "updated_at", NULL), age));
    }
    table_finish(&table);
    return 0;
}

const struct command secret_commands[] = {
    {.name = "secret set",
     .synopsis = "NAME",
     .summary = "Store or rotate a credential that no sandbox can read",
     .details =
         "The value comes from stdin. `berth run --secret NAME` gives the sandbox a placeholder,\n"
         "which becomes the value on the way to the secret's hosts. Without --host, a secret that\n"
         "exists keeps its hosts, its other limits and its expiry.\n\n"
         "The placeholder is replaced only where credentials go: in Authorization, and in the\n"
         "usual key headers such as X-Api-Key. Name any other place with --header or --query.",
     .options = {set_options, owner_options},
     .min_operands = 1,
     .max_operands = 1,
     .run = set_secret},
    {.name = "secret ls",
     .summary = "List the secrets, without their values",
     .options = {owner_options, json_options},
     .run = list_secrets},
    {.name = "secret rm",
     .synopsis = "NAME",
     .summary = "Revoke a secret, also in running sandboxes",
     .options = {owner_options},
     .min_operands = 1,
     .max_operands = 1,
     .run = remove_secret},
    {0},
};
