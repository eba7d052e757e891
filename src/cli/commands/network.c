/* A sandbox's network log, and edits of its policy. */
#include <stdio.h>

#include "cli/client/event_stream.h"
#include "cli/client/operations.h"
#include "cli/client/references.h"
#include "cli/commands/commands.h"
#include "cli/sandbox/refusals.h"
#include "cli/terminal/print.h"
#include "lib/base/hash_map.h"
#include "lib/policy/policy.h"
#include "protocol/api/monitoring.h"
#include "protocol/api/sandboxes.h"
#include "protocol/reasons.h"
#include "protocol/store/policy_tag.h"

/* An edit is tried this often, if other clients keep changing the policy meanwhile. */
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

static char *place_of(const struct network_entry *entry)
{
    long long port = integer_or(entry->port, 0);

    return !port                      ? text_copy(entry->host)
           : strchr(entry->host, ':') ? text_format("[%s]:%lld", entry->host, port)
                                      : text_format("%s:%lld", entry->host, port);
}

static bool is_gap(const struct network_entry *entry)
{
    return text_equal(entry->kind, "gap");
}

static void describe_gap(const struct network_entry *gap, struct buffer *into)
{
    if (gap->dropped)
        buffer_printf(into, "%lld entries were not kept", (long long)gap->dropped);
    else
        buffer_printf(into, "earlier entries were not kept");
    if (gap->lost_allowed || gap->lost_refused)
        buffer_printf(into, ", and destinations may be missing");
}

static void describe_entry(const struct network_entry_view *view, struct buffer *into)
{
    const struct network_entry *entry = &view->entry;
    const char *reason = entry->why ? entry->why : entry->rule;
    auto_free char *secrets = format_list(entry->secrets);
    auto_free char *place = place_of(entry);
    char time[TIMESTAMP_SIZE], sent[SIZE_TEXT_SIZE], received[SIZE_TEXT_SIZE];

    buffer_printf(into, "%s %-7s %-10s %s%s", format_time(view->time_ms, "", time), entry->verdict,
                  entry->method ? entry->method : entry->kind, place,
                  entry->path ? entry->path : "");
    if (is_gap(entry))
        describe_gap(entry, into);
    if (entry->status.is_set)
        buffer_printf(into, " %lld", (long long)entry->status.value);
    if (entry->sent.is_set)
        buffer_printf(into, ", %s out, %s in", format_size(entry->sent.value, sent),
                      format_size(integer_or(entry->received, 0), received));
    if (*secrets)
        buffer_printf(into, ", with %s", secrets);
    if (entry->masked)
        buffer_printf(into, ", echo masked");
    if (reason)
        buffer_printf(into, " (%s)", reason);
    if (entry->hint)
        buffer_printf(into, ": %s", entry->hint);
}

static void print_entry(const struct arguments *arguments, const struct network_entry_view *view)
{
    auto_buffer struct buffer line = {0};

    if (option_given(arguments, "refused") && !is_refusal(&view->entry) && !is_gap(&view->entry))
        return;
    if (option_given(arguments, "json"))
        message_encode(opaque_message(&view->whole), ENCODE_ASCII, &line);
    else
        describe_entry(view, &line);
    print_line(buffer_text(&line));
}

static int print_streamed(void *arguments, struct server_event event, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct network_entry_view view = {0};

    if (event_decode(event, &arena, network_entry_view_target(&view), err) < 0)
        return error_pass(err);
    print_entry(arguments, &view);
    return 0;
}

static int show_log(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    auto_free char *path = NULL;
    struct network_entry_view_list entries = {0};

    if (open_sandbox(&client, arguments, "/network-log", &path, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "follow"))
        return event_stream_follow(&client, path, print_streamed, (void *)arguments, err);
    if (client_list(&client, path, "", &arena, network_entry_view_list_target(&entries), err) < 0)
        return error_pass(err);
    FOR_EACH (view, entries)
        print_entry(arguments, view);
    return 0;
}

static int amend(struct network_policy *policy, enum rule_action action, const char *text,
                 struct arena *arena, struct error *err)
{
    struct policy_destination destination = {0};

    if (policy_parse_destination(text, arena, &destination, err) < 0)
        return error_pass(err);
    policy_amend(policy, action, &destination, arena);
    return 0;
}

static int try_edit(struct client *client, const char *path, enum rule_action action,
                    const char *const *destinations, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct operation_handle handle = {0};
    struct opaque present = {0};

    if (client_get(client, &arena, opaque_target(&present), err, "%s/network-policy", path) < 0 &&
        err->code != ENOENT)
        return error_pass(err);

    const struct network_policy *decoded = network_policy_of(present, &arena);
    struct network_policy policy = decoded ? *decoded : CLOSED_POLICY;
    for (; *destinations; destinations++) {
        if (amend(&policy, action, *destinations, &arena, err) < 0)
            return error_pass(err);
    }

    struct update_body body = {
        .network_policy = {"set", {message_text(network_policy_message(&policy), &arena)}}};
    struct request request = {"PATCH", path, update_body_message(&body),
                              arena_format(&arena, "If-Match: %s", policy_tag(present, &arena))};
    if (client_call(client, &request, &arena, operation_handle_target(&handle), err) < 0)
        return error_pass(err);
    return await_operation(client, &handle, err);
}

static int edit_policy(const struct arguments *arguments, enum rule_action action,
                       struct error *err)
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
    return edit_policy(arguments, RULE_ALLOW, err);
}

static int deny(const struct arguments *arguments, struct error *err)
{
    return edit_policy(arguments, RULE_DENY, err);
}

/* Returns the destination that the entry shows to be needed, or NULL. A secret's hosts need none,
 * since the secret opens them. */
static char *need_of(const struct network_entry *entry, bool refused_too)
{
    const char *rule = entry->rule ? entry->rule : "";

    if (!entry->port.is_set)
        return NULL;
    if (is_refusal(entry))
        return refused_too && entry->wanted ? text_copy(entry->wanted) : NULL;
    if (!text_equal(entry->verdict, "allowed") || text_starts_with(rule, "secret "))
        return NULL;
    /* A rule with methods or a path allows less than its whole host and port, so it is kept as it
     * is. */
    if (text_starts_with(rule, "allow ") &&
        (strchr(rule + strlen("allow "), ' ') || strchr(rule, '/')))
        return text_copy(rule + strlen("allow "));
    return place_of(entry);
}

static int suggest(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_hash_map struct hash_map seen = {0};
    auto_arena struct arena arena = {0};
    auto_buffer struct buffer flags = {0};
    auto_free char *path = NULL;
    struct network_policy policy = CLOSED_POLICY;
    struct network_entry_view_list entries = {0};
    bool refused_too = option_given(arguments, "refused"), is_partial = false;

    if (open_sandbox(&client, arguments, "/network-log", &path, err) < 0 ||
        client_list(&client, path, "", &arena, network_entry_view_list_target(&entries), err) < 0)
        return error_pass(err);
    FOR_EACH (view, entries) {
        auto_free char *need = need_of(&view->entry, refused_too);

        is_partial |= view->entry.lost_allowed || (refused_too && view->entry.lost_refused);
        if (!need || !hash_map_set(&seen, need, NULL))
            continue;
        if (amend(&policy, RULE_ALLOW, need, &arena, err) < 0)
            return error_pass(err);
        buffer_printf(&flags, "%s--allow ", flags.len ? " " : "");
        append_shell_word(&flags, need);
    }
    if (option_given(arguments, "json"))
        print_as_json(network_policy_message(&policy));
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
