/* Commands about the nodes of a cluster. */
#include "cli/client/references.h"
#include "cli/client/show.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"
#include "protocol/api/admin.h"

#define DRAIN_POLL_MS 500

static const struct option_rule drain_options[] = {
    {"detach", 'd', NULL, "do not wait for it"},
    {0},
};

static void add_row(struct table *table, const struct node_view *node)
{
    auto_free char *status = text_format("%s%s", node->status, node->draining ? ", draining" : "");
    auto_free char *sandboxes = text_format("%d", (int)node->sandboxes);
    auto_free char *live = text_format("%d", (int)integer_or(node->live_sandboxes, 0));
    auto_free char *memory = text_format("%d of %d MiB", (int)integer_or(node->promised_mib, 0),
                                         (int)integer_or(node->max_memory_mib, 0));
    bool answers = node->live_sandboxes.is_set;

    table_row(table, short_id(node->id), node->name, status, sandboxes, answers ? live : "-",
              answers ? memory : "-");
}

static int list(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_arena struct arena arena = {0};
    struct node_view_list nodes = {0};
    struct table table = {0};

    if (client_open(&client, NEVER_START, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json"))
        return show_list(&client, "/v1/nodes", "", err);
    if (client_list(&client, "/v1/nodes", "", &arena, node_view_list_target(&nodes), err) < 0)
        return error_pass(err);
    table_row(&table, "ID", "NAME", "STATUS", "SANDBOXES", "LIVE", "MEMORY");
    FOR_EACH (node, nodes)
        add_row(&table, node);
    table_finish(&table);
    return 0;
}

/* Opens the client, and gives the node's path for the caller to free. */
static int find(struct client *client, const char *reference, char **ret, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct node_view_list nodes = {0};
    const char *found = NULL;
    size_t count = 0;

    if (client_open(client, NEVER_START, err) < 0 ||
        client_list(client, "/v1/nodes", "", &arena, node_view_list_target(&nodes), err) < 0)
        return error_pass(err);
    FOR_EACH (node, nodes) {
        if (text_equal(node->id, reference) || text_equal(short_id(node->id), reference) ||
            text_equal(node->name, reference)) {
            found = node->id;
            count++;
        }
    }
    if (count != 1)
        return error_say(err, ENOENT, "%s '%s'; take an id from `berth node ls`",
                         count ? "several nodes are called" : "there is no node", reference);
    *ret = text_format("/v1/nodes/%s", found);
    return 0;
}

static int act(struct client *client, const char *path, const char *method, const char *action,
               struct error *err)
{
    auto_free char *target = text_format("%s%s", path, action);

    return client_send(client, &(struct request){method, target}, err);
}

/* The database does not name orphans, so a drain does not take them to the bucket. */
static int check_no_orphans(struct client *client, const char *node_id, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct orphan_view_page orphans = {0};

    if (client_get(client, &arena, orphan_view_page_target(&orphans), err, "/v1/orphans") < 0)
        return error_pass(err);
    FOR_EACH (orphan, orphans.data) {
        if (text_equal(orphan->node_id, node_id) && !orphan->size_bytes.is_set)
            return error_say(err, EBUSY,
                             "the node has the only copy of some orphans; restore or remove those "
                             "that `berth orphan ls` shows, and drain it again");
    }
    return 0;
}

static int await_empty(struct client *client, const char *path, struct error *err)
{
    for (int64_t told = -1;;) {
        auto_arena struct arena arena = {0};
        struct node_view node = {0};

        if (client_get(client, &arena, node_view_target(&node), err, "%s", path) < 0)
            return error_pass(err);

        int64_t left = node.unsafe;
        if (!left && check_no_orphans(client, node.id, err) < 0)
            return error_pass(err);
        if (!left && node.volumes)
            return error_say(
                err, EBUSY,
                "all else has left, but %lld volumes stay, with the %lld sandboxes that "
                "mount them; they are away while the node is",
                (long long)node.volumes, (long long)node.pinned);
        if (!left)
            return 0;
        if (text_equal(node.status, "lost") || !node.draining)
            return error_say(err, ECANCELED,
                             "the node is lost or was resumed; see `berth node ls`");
        if (left != told)
            print_notice("sandboxes and snapshots that only this node has: %lld", (long long)left);
        told = left;
        if (signals_sleep(DRAIN_POLL_MS, err) < 0)
            return error_pass(err);
    }
}

static int drain(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *path = NULL;

    if (find(&client, arguments->operands[0], &path, err) < 0 ||
        act(&client, path, "POST", ":drain", err) < 0)
        return error_pass(err);
    return option_given(arguments, "detach") ? 0 : await_empty(&client, path, err);
}

static int resume(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *path = NULL;

    return find(&client, arguments->operands[0], &path, err) < 0
               ? error_pass(err)
               : act(&client, path, "POST", ":resume", err);
}

static int forget(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_free char *path = NULL;

    return find(&client, arguments->operands[0], &path, err) < 0
               ? error_pass(err)
               : act(&client, path, "DELETE", "", err);
}

#define ONE_NODE .synopsis = "NODE", .min_operands = 1, .max_operands = 1

const struct command node_commands[] = {
    {.name = "node ls",
     .summary = "List a cluster's nodes",
     .options = {json_options},
     .run = list},
    {.name = "node drain",
     ONE_NODE,
     .summary = "Move a node's sandboxes to the others, and give it no new ones",
     .details = "Returns once the node can be ended with nothing lost.",
     .options = {drain_options},
     .run = drain},
    {.name = "node resume",
     ONE_NODE,
     .summary = "Let a drained node take sandboxes again",
     .run = resume},
    {.name = "node rm", ONE_NODE, .summary = "Strike a lost node off the list", .run = forget},
    {0},
};
