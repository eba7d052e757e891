/* tree and diff. */
#include "cli/sandbox/diff.h"
#include "cli/client/sandboxes.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"

/* Deeper than this a tree is drawn without further indent. */
#define INDENT_LIMIT 400

static const struct option_rule diff_options[] = {
    {"patch", 'p', NULL, "print a unified diff"},
    {"path", 0, "PATH", "only this file or folder"},
    {"template", 0, NULL, "compare with the untouched template, and not with the origin"},
    {0},
};

static void print_node(const json_t *node, const char *indent)
{
    bool is_snapshot = text_equal(json_get_text(node, "type", NULL), "snapshot");
    const char *name = json_get_text(node, "name", NULL);
    const char *state = json_get_text(node, "state", "");
    char age[AGE_SIZE];
    auto_free char *what =
        !is_snapshot ? text_copy(state)
                     : text_format("%s snapshot", text_equal(state, "ready")
                                                      ? json_get_text(node, "retention_tier", "")
                                                      : state);
    auto_free char *line = text_format(
        "%s%s%s%s (%s, %s)", indent, short_id(json_get_text(node, "id", "")), name ? " " : "",
        name ? name : "", what, format_age(json_get_text(node, "created_at", NULL), age));

    print_line(line);
}

/* With a stack of its own, since a line of forks can be any length. */
static void draw(json_t *nodes)
{
    auto_json json_t *children = json_object();
    auto_json json_t *stack = json_array();

    for (size_t i = json_array_size(nodes); i--;) {
        json_t *node = json_array_get(nodes, i);
        const char *parent = json_get_text(node, "parent_id", NULL);

        if (parent && !json_object_get(children, parent))
            json_object_set_new(children, parent, json_array());
        json_array_append_new(parent ? json_object_get(children, parent) : stack,
                              json_pack("{sO}", "node", node));
    }
    while (json_array_size(stack)) {
        auto_json json_t *item = json_incref(json_array_get(stack, json_array_size(stack) - 1));
        const json_t *node = json_object_get(item, "node");
        const char *id = json_get_text(node, "id", ""), *below = json_get_text(item, "below", "");
        json_t *child;
        size_t i;

        json_array_remove(stack, json_array_size(stack) - 1);
        print_node(node, json_get_text(item, "indent", ""));
        json_array_foreach (json_object_get(children, id), i, child) {
            bool is_last = i == 0;
            json_object_set_new(child, "indent",
                                json_sprintf("%s%s", below, is_last ? "`- " : "|- "));
            json_object_set_new(
                child, "below",
                json_sprintf("%.*s%s", INDENT_LIMIT, below, is_last ? "   " : "|  "));
            json_array_append(stack, child);
        }
        json_object_del(children, id);
    }
}

static int show_tree(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *tree = NULL;
    auto_free char *of = NULL;

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        (arguments->operand_count && source_find(&client, arguments->operands[0], &of, err) < 0) ||
        client_get(&client, &tree, err, "/v1/tree%s%s", of ? "?of=" : "", of ? of : "") < 0)
        return error_pass(err);
    if (option_given(arguments, "json"))
        print_json(json_object_get(tree, "nodes"));
    else
        draw(json_object_get(tree, "nodes"));
    return 0;
}

static int print_changes(struct client *client, struct diff_query query, bool as_json,
                         struct error *err)
{
    auto_json json_t *changes = NULL;
    json_t *change;
    size_t i;

    if (diff_list(client, query, &changes, err) < 0)
        return error_pass(err);
    if (as_json) {
        print_json(changes);
        return 0;
    }
    json_array_foreach (changes, i, change) {
        bool is_folder = text_equal(json_get_text(change, "file_type", NULL), "directory");
        auto_free char *shown =
            text_format("%s%s", json_get_text(change, "path", ""), is_folder ? "/" : "");
        print_change(json_get_text(change, "change", ""), shown);
    }
    return 0;
}

static int show_diff(const struct arguments *arguments, struct error *err)
{
    const char *within = option_value(arguments, "path");
    bool is_patch = option_given(arguments, "patch"), has_two = arguments->operand_count == 2;
    auto_free char *from = option_given(arguments, "template") ? text_copy("template") : NULL;
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *to = NULL;

    if ((from && has_two) || (is_patch && option_given(arguments, "json")))
        return error_say(err, EINVAL,
                         "--template takes the place of FROM, and --patch has no --json");
    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        (has_two && source_find(&client, arguments->operands[0], &from, err) < 0) ||
        source_find(&client, arguments->operands[has_two], &to, err) < 0)
        return error_pass(err);

    struct diff_query query = {from, to, within ? within : "/"};
    auto_buffer struct buffer line = {0};
    return is_patch ? diff_write_patch(&client, query, print_patch_piece, &line, err)
                    : print_changes(&client, query, option_given(arguments, "json"), err);
}

const struct command diff_commands[] = {
    {.name = "tree",
     .synopsis = "[ID|SNAPSHOT]",
     .summary = "Draw what was forked from what",
     .options = {json_options},
     .max_operands = 1,
     .run = show_tree},
    {.name = "diff",
     .synopsis = "[FROM] TO",
     .summary = "List the paths in which two sandboxes or snapshots differ",
     .details =
         "Without FROM, TO is compared with what it was forked or created from, and a working\n"
         "folder with what was sent. A sandbox can be in any state, and is not woken. The exit\n"
         "code is 0 whether or not anything differs.",
     .options = {diff_options, json_options},
     .min_operands = 1,
     .max_operands = 2,
     .run = show_diff},
    {0},
};
