/* A sandbox's network log, and edits of its policy. */
#include <stdio.h>

#include "cli/client/event_stream.h"
#include "cli/client/sandboxes.h"
#include "cli/commands/commands.h"
#include "cli/sandbox/refusals.h"
#include "cli/terminal/print.h"
#include "lib/policy/policy.h"
#include "protocol/reasons.h"
#include "server/control/resources/sandboxes.h"

/* How often an edit is made again when another has overtaken it. */
#define EDIT_ATTEMPTS 20

static const struct option_rule log_options[] = {
    {"follow", 'f', NULL, "go on until the sandbox is deleted"},
    {"refused", 0, NULL, "only what was refused"},
    {0},
};

static const struct option_rule suggest_options[] = {
    {"refused", 0, NULL, "also allow what was refused"},
    {0},
};

static int open_sandbox(struct client *client, const struct arguments *arguments, const char *part,
                        char **ret_path, struct error *err)
{
    auto_free char *id = NULL;

    if (client_open(client, START_IF_NEEDED, err) < 0 ||
        sandbox_find(client, arguments->operands[0], &id, err) < 0)
        return error_pass(err);
    *ret_path = text_format("/v1/sandboxes/%s%s", id, part);
    return 0;
}

static char *place_of(const json_t *entry)
{
    const char *host = json_get_text(entry, "host", "");
    long long port = json_get_integer(entry, "port", 0);

    return !port               ? text_copy(host)
           : strchr(host, ':') ? text_format("[%s]:%lld", host, port)
                               : text_format("%s:%lld", host, port);
}

static bool is_gap(const json_t *entry)
{
    return text_equal(json_get_text(entry, "kind", NULL), "gap");
}

static void describe_gap(const json_t *gap, struct buffer *into)
{
    long long count = json_get_integer(gap, "dropped", 0);

    if (count)
        buffer_printf(into, "%lld entries were not kept", count);
    else
        buffer_printf(into, "earlier entries were not kept");
    if (json_get_flag(gap, "lost_allowed", false) || json_get_flag(gap, "lost_refused", false))
        buffer_printf(into, ", and destinations may be missing");
}

static void print_entry(const struct arguments *arguments, const json_t *entry)
{
    const char *reason = json_get_text(entry, "why", json_get_text(entry, "rule", NULL));
    auto_free char *secrets = format_list(json_object_get(entry, "secrets"));
    auto_free char *place = place_of(entry);
    auto_buffer struct buffer line = {0};
    char sent[SIZE_TEXT_SIZE], received[SIZE_TEXT_SIZE];

    if (option_given(arguments, "refused") && !is_refusal(entry) && !is_gap(entry))
        return;
    if (option_given(arguments, "json")) {
        auto_free char *text = json_dumps(entry, JSON_COMPACT | JSON_ENSURE_ASCII);
        print_line(text);
        return;
    }
    buffer_printf(&line, "%s %-7s %-10s %s%s", json_get_text(entry, "time", ""),
                  json_get_text(entry, "verdict", ""),
                  json_get_text(entry, "method", json_get_text(entry, "kind", "")), place,
                  json_get_text(entry, "path", ""));
    if (is_gap(entry))
        describe_gap(entry, &line);
    if (json_object_get(entry, "status"))
        buffer_printf(&line, " %lld", (long long)json_get_integer(entry, "status", 0));
    if (json_object_get(entry, "sent"))
        buffer_printf(&line, ", %s out, %s in",
                      format_size(json_get_integer(entry, "sent", 0), sent),
                      format_size(json_get_integer(entry, "received", 0), received));
    if (*secrets)
        buffer_printf(&line, ", with %s", secrets);
    if (json_get_flag(entry, "masked", false))
        buffer_printf(&line, ", echo masked");
    if (reason)
        buffer_printf(&line, " (%s)", reason);
    if (json_object_get(entry, "hint"))
        buffer_printf(&line, ": %s", json_get_text(entry, "hint", ""));
    print_line(buffer_text(&line));
}

static int show_log(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *entries = NULL;
    auto_free char *path = NULL;

    if (open_sandbox(&client, arguments, "/network-log", &path, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "follow"))
        return event_stream_follow(&client, path, arguments, print_entry, err);
    if (client_list(&client, path, "", &entries, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(entries); i++)
        print_entry(arguments, json_array_get(entries, i));
    return 0;
}

static json_t *closed_policy(void)
{
    return json_pack("{ss s{ss}}", "version", "v1", "egress", "default_action", "deny");
}

static int amend(json_t *policy, const char *action, const char *text, struct error *err)
{
    auto_json json_t *destination = NULL;

    return policy_parse_destination(text, &destination, err) < 0
               ? error_pass(err)
               : policy_amend(policy, action, destination, err);
}

static int try_edit(struct client *client, const char *path, const char *action,
                    const char *const *destinations, struct error *err)
{
    auto_json json_t *policy = NULL;
    auto_json json_t *handle = NULL;

    if (client_get(client, &policy, err, "%s/network-policy", path) < 0 && err->code != ENOENT)
        return error_pass(err);

    auto_free char *tag = policy_tag(policy);
    auto_free char *condition = text_format("If-Match: %s", tag);
    policy = policy ? policy : closed_policy();
    for (; *destinations; destinations++) {
        if (amend(policy, action, *destinations, err) < 0)
            return error_pass(err);
    }

    auto_json json_t *body =
        json_pack("{s{ss sO}}", "network_policy", "mode", "set", "policy", policy);
    if (client_call(client, &(struct request){"PATCH", path, body, condition}, &handle, err) < 0)
        return error_pass(err);
    return await_operation(client, handle, err);
}

static int edit_policy(const struct arguments *arguments, const char *action, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *path = NULL;

    if (open_sandbox(&client, arguments, "", &path, err) < 0)
        return error_pass(err);
    for (int attempt = 1; try_edit(&client, path, action, arguments->operands + 1, err) < 0;
         attempt++) {
        if (attempt == EDIT_ATTEMPTS || !error_is(err, REASON_POLICY_CHANGED))
            return error_pass(err);
    }
    return 0;
}

static int allow(const struct arguments *arguments, struct error *err)
{
    return edit_policy(arguments, "allow", err);
}

static int deny(const struct arguments *arguments, struct error *err)
{
    return edit_policy(arguments, "deny", err);
}

/* What the entry shows to be needed, or NULL. A secret opens its own hosts. */
static char *need_of(const json_t *entry, bool refused_too)
{
    const char *wanted = json_get_text(entry, "wanted", NULL);
    const char *rule = json_get_text(entry, "rule", "");

    if (!json_object_get(entry, "port"))
        return NULL;
    if (is_refusal(entry))
        return refused_too && wanted ? text_copy(wanted) : NULL;
    if (!text_equal(json_get_text(entry, "verdict", ""), "allowed") ||
        text_starts_with(rule, "secret "))
        return NULL;
    /* A rule with methods or a path is narrower than the place. */
    if (text_starts_with(rule, "allow ") &&
        (strchr(rule + strlen("allow "), ' ') || strchr(rule, '/')))
        return text_copy(rule + strlen("allow "));
    return place_of(entry);
}

static int suggest(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *policy = closed_policy();
    auto_json json_t *seen = json_object();
    auto_json json_t *entries = NULL;
    auto_buffer struct buffer flags = {0};
    auto_free char *path = NULL;
    bool refused_too = option_given(arguments, "refused"), is_partial = false;

    if (open_sandbox(&client, arguments, "/network-log", &path, err) < 0 ||
        client_list(&client, path, "", &entries, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        auto_free char *need = need_of(entry, refused_too);

        is_partial |= json_get_flag(entry, "lost_allowed", false) ||
                      (refused_too && json_get_flag(entry, "lost_refused", false));
        if (!need || json_object_get(seen, need))
            continue;
        json_object_set_new(seen, need, json_true());
        if (amend(policy, "allow", need, err) < 0)
            return error_pass(err);
        buffer_printf(&flags, "%s--allow ", flags.len ? " " : "");
        append_shell_word(&flags, need);
    }
    if (option_given(arguments, "json"))
        print_json(policy);
    else if (flags.len)
        print_line(buffer_text(&flags));
    else
        print_notice("the log shows no need for any --allow");
    if (is_partial)
        print_notice("the log has a gap, so this may lack destinations; `berth net log` shows it");
    return 0;
}

#define DESTINATION_HELP                                                                           \
    "DEST is @PROFILE, or '[METHODS ]HOSTS[:PORT][/PATH]', where HOSTS is NAME, *.NAME,\n"         \
    "ADDRESS, CIDR or *. It returns once the change is enforced."

const struct command network_commands[] = {
    {.name = "net log",
     .synopsis = "SANDBOX",
     .summary = "Show each lookup, connection and opened request, and its verdict",
     .options = {log_options, json_options},
     .min_operands = 1,
     .max_operands = 1,
     .run = show_log},
    {.name = "net allow",
     .synopsis = "SANDBOX DEST...",
     .summary = "Open destinations to a sandbox",
     .details = DESTINATION_HELP,
     .min_operands = 2,
     .max_operands = ANY_NUMBER,
     .run = allow},
    {.name = "net deny",
     .synopsis = "SANDBOX DEST...",
     .summary = "Close destinations, and cut the connections to them",
     .details = DESTINATION_HELP,
     .min_operands = 2,
     .max_operands = ANY_NUMBER,
     .run = deny},
    {.name = "net suggest",
     .synopsis = "SANDBOX",
     .summary = "Print the least policy that allows what its log shows",
     .options = {suggest_options, json_options},
     .min_operands = 1,
     .max_operands = 1,
     .run = suggest},
    {0},
};
