/* berth tree and berth diff. */
#include "cli/sandbox/diff.h"
#include "cli/client/references.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"
#include "lib/base/hash_map.h"

/* Deeper than this a tree is drawn without further indent. */
#define INDENT_LIMIT 400

static const struct option_rule diff_options[] = {
    {"patch", 'p', NULL, "print a unified diff"},
    {"path", 0, "PATH", "only this file or folder"},
    {"template", 0, NULL, "compare with the untouched template, and not with the origin"},
    {0},
};

/* One line of the tree. */
struct branch {
    const struct relative_view *node;
    const char *indent;  /* what comes before it on its own line */
    const char *below;   /* what the lines of its children begin with */
    struct branch *next; /* its next sibling, or whatever else is drawn after its children */
};

static void print_node(const struct relative_view *node, const char *indent)
{
    const char *name = node->name, *tier = node->retention_tier ? node->retention_tier : "";
    char age[AGE_SIZE];
    auto_free char *what =
        text_equal(node->type, "snapshot")
            ? text_format("%s snapshot", text_equal(node->state, "ready") ? tier : node->state)
            : text_copy(node->state);
    auto_free char *line =
        text_format("%s%s%s%s (%s, %s)", indent, short_id(node->id), name ? " " : "",
                    name ? name : "", what, format_age(node->created_at_ms, age));

    print_line(line);
}

/* This does not recurse, since a line of forks can have any length. */
static void draw(const struct tree_view *tree, struct arena *arena)
{
    auto_hash_map struct hash_map first_children = {0};
    struct branch *roots = NULL;

    for (size_t i = tree->nodes.count; i--;) {
        const char *parent = tree->nodes.items[i].parent_id;
        struct branch *branch = ARENA_NEW(arena, struct branch);

        *branch = (struct branch){&tree->nodes.items[i], "", "",
                                  parent ? hash_map_get(&first_children, parent) : roots};
        if (parent)
            (void)hash_map_set(&first_children, parent, branch);
        else
            roots = branch;
    }
    for (struct branch *branch = roots; branch; branch = branch->next) {
        struct branch *first = hash_map_remove(&first_children, branch->node->id), *last = NULL;

        print_node(branch->node, branch->indent);
        for (struct branch *child = first; child; child = child->next) {
            child->indent = arena_format(arena, "%s%s", branch->below, child->next ? "|- " : "`- ");
            child->below = arena_format(arena, "%.*s%s", INDENT_LIMIT, branch->below,
                                        child->next ? "|  " : "   ");
            last = child;
        }
        if (last) {
            last->next = branch->next;
            branch->next = first;
        }
    }
}

static int show_tree(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    auto_free char *of = NULL;
    struct tree_view tree = {0};
    struct opaque_list whole = {0};

    if (client_open(&client, START_IF_NEEDED, err) < 0 ||
        (arguments->operand_count && source_find(&client, arguments->operands[0], &of, err) < 0) ||
        client_get(&client, &arena, tree_view_target(&tree), err, "/v1/tree%s%s", of ? "?of=" : "",
                   of ? of : "") < 0)
        return error_pass(err);
    if (!option_given(arguments, "json")) {
        draw(&tree, &arena);
        return 0;
    }
    FOR_EACH (node, tree.nodes)
        LIST_ADD(&arena, &whole, node->whole);
    print_as_json(opaque_list_message(&whole));
    return 0;
}

static void print_changes_as_json(const struct diff_view *diff, struct arena *arena)
{
    struct opaque_list whole = {0};

    FOR_EACH (change, diff->changes)
        LIST_ADD(arena, &whole,
                 {change->whole.json ? change->whole.json
                                     : message_text(change_view_message(change), arena)});
    print_as_json(opaque_list_message(&whole));
}

static int print_changes(struct client *client, struct diff_query query, bool as_json,
                         struct error *err)
{
    auto_arena struct arena arena = {0};
    struct diff_view diff = {0};

    if (diff_list(client, query, &arena, &diff, err) < 0)
        return error_pass(err);
    if (as_json) {
        print_changes_as_json(&diff, &arena);
        return 0;
    }
    FOR_EACH (change, diff.changes) {
        auto_free char *shown = text_format("%s%s", change->path,
                                            text_equal(change->file_type, "directory") ? "/" : "");
        print_change(change->change, shown);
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
