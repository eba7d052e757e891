/* Secrets. A value comes from stdin or the environment, never from the command line. */
#include "cli/client/references.h"
#include "cli/client/show.h"
#include "cli/commands/commands.h"
#include "cli/terminal/option_values.h"
#include "cli/terminal/print.h"
#include "lib/base/utf8.h"
#include "lib/policy/secrets.h"
#include "protocol/api/secrets.h"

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

/* Opens the client, and gives the path of the project's secrets or of one sandbox's. */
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

static int call_on_secret(const struct arguments *arguments, const char *method,
                          struct message body, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *collection = NULL;

    if (find_collection(&client, arguments, &collection, err) < 0)
        return error_pass(err);
    auto_free char *path = text_format("%s/%s", collection, arguments->operands[0]);
    return client_send(&client, &(struct request){method, path, body, .time_limit_s = FOREVER},
                       err);
}

/* The error does not quote the name, since the user may have written NAME=VALUE by mistake. */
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

static int read_key_pair(struct arena *arena, const struct aws_key_pair **ret, struct error *err)
{
    struct aws_key_pair *pair = ARENA_NEW(arena, struct aws_key_pair);
    const char *token = getenv("AWS_SESSION_TOKEN");

    *pair = (struct aws_key_pair){getenv("AWS_ACCESS_KEY_ID"), getenv("AWS_SECRET_ACCESS_KEY"),
                                  token && *token ? token : NULL};
    if (!pair->access_key_id || !pair->secret_access_key || !text_is_utf8(pair->access_key_id) ||
        !text_is_utf8(pair->secret_access_key) || !text_is_utf8(token))
        return error_say(err, EINVAL,
                         "--aws needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to be set");
    *ret = pair;
    return 0;
}

static int read_value(const char *variable, struct arena *arena, const char **ret,
                      struct error *err)
{
    auto_buffer struct buffer text = {0};

    if (read_text(variable, &text, err) < 0)
        return error_pass(err);

    struct bytes unmarked = bytes_skip_byte_order_mark(bytes_of(buffer_text(&text), text.len));
    const char *start = (const char *)unmarked.ptr, *end = start + unmarked.len;
    start += strspn(start, BLANKS);
    while (end > start && end[-1] && strchr(BLANKS, end[-1]))
        end--;
    if (!utf8_is_valid(bytes_of(start, end - start)))
        return error_say(err, EINVAL, "the value must be UTF-8 text");
    *ret = arena_text_of_bytes(arena, bytes_of(start, end - start));
    return 0;
}

static int set_secret(const struct arguments *arguments, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct secret_body body = {0};
    struct secret_spec *spec = &body.secret.spec;
    struct secret_description *limits = &spec->description;

    if (option_given(arguments, "plain-http"))
        limits->plain_http = some_flag(true);
    if (check_name(arguments->operands[0], err) < 0 ||
        option_read_duration(arguments, "expires", &body.expires_in_ms, err) < 0 ||
        option_read_list(arguments, "host", &arena, &limits->hosts, err) < 0 ||
        option_read_list(arguments, "method", &arena, &limits->methods, err) < 0 ||
        option_read_list(arguments, "path", &arena, &limits->paths, err) < 0 ||
        option_read_list(arguments, "header", &arena, &limits->headers, err) < 0 ||
        option_read_list(arguments, "query", &arena, &limits->query_parameters, err) < 0 ||
        (option_given(arguments, "aws")
             ? read_key_pair(&arena, &spec->aws, err)
             : read_value(option_value(arguments, "from-env"), &arena, &spec->value, err)) < 0)
        return error_pass(err);
    return call_on_secret(arguments, "PUT", secret_body_message(&body), err);
}

static int remove_secret(const struct arguments *arguments, struct error *err)
{
    return check_name(arguments->operands[0], err) < 0
               ? error_pass(err)
               : call_on_secret(arguments, "DELETE", NO_MESSAGE, err);
}

static int list_secrets(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *collection = NULL;
    auto_arena struct arena arena = {0};
    struct secret_view_list secrets = {0};
    struct table table = {0};

    if (find_collection(&client, arguments, &collection, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json"))
        return show_list(&client, collection, "", err);
    if (client_list(&client, collection, "", &arena, secret_view_list_target(&secrets), err) < 0)
        return error_pass(err);
    table_row(&table, "NAME", "KIND", "HOSTS", "EXPIRES", "SET");
    FOR_EACH (view, secrets) {
        const struct secret_description *secret = &view->secret;
        auto_free char *hosts = format_list(secret->hosts);
        char time[TIMESTAMP_SIZE], age[AGE_SIZE];

        table_row(&table, secret->name, secret->kind, hosts,
                  format_time(secret->expires_at_ms, "never", time),
                  format_age(secret->updated_at_ms, age));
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
