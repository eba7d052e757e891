/* Commands about the nodes of a cluster. */
#include "cli/client/client.h"
#include "cli/client/sandboxes.h"
#include "cli/commands/commands.h"
#include "cli/terminal/print.h"
#include "cli/terminal/signals.h"

#define DRAIN_POLL_MS 500

static const struct option_rule drain_options[] = {
    {"detach", 'd', NULL, "do not wait for it"},
    {0},
};

static void add_row(struct table *table, const json_t *node)
{
    auto_free char *status =
        text_format("%s%s", json_get_text(node, "status", "-"),
                    json_get_flag(node, "draining", false) ? ", draining" : "");
    auto_free char *sandboxes = text_format("%d", (int)json_get_integer(node, "sandboxes", 0));
    auto_free char *live = text_format("%d", (int)json_get_integer(node, "live_sandboxes", 0));
    auto_free char *memory =
        text_format("%d of %d MiB", (int)json_get_integer(node, "promised_mib", 0),
                    (int)json_get_integer(node, "max_memory_mib", 0));
    bool answers = json_is_integer(json_object_get(node, "live_sandboxes"));

    table_row(table, short_id(json_get_text(node, "id", "-")), json_get_text(node, "name", "-"),
              status, sandboxes, answers ? live : "-", answers ? memory : "-");
}

static int list(const struct arguments *arguments, struct error *err)
{
    auto_client struct client client = CLIENT_CLOSED;
    auto_json json_t *nodes = NULL;
    struct table table = {0};

    if (client_open(&client, NEVER_START, err) < 0 ||
        client_list(&client, "/v1/nodes", "", &nodes, err) < 0)
        return error_pass(err);
    if (option_given(arguments, "json")) {
        print_json(nodes);
        return 0;
    }
    table_row(&table, "ID", "NAME", "STATUS", "SANDBOXES", "LIVE", "MEMORY");
    for (size_t i = 0; i < json_array_size(nodes); i++)
        add_row(&table, json_array_get(nodes, i));
    table_finish(&table);
    return 0;
}

/* Opens the client, and gives the node's path for the caller to free. */
static int find(struct client *client, const char *reference, char **ret, struct error *err)
{
    auto_json json_t *nodes = NULL;
    const char *found = NULL;
    json_t *node;
    size_t i, count = 0;

    if (client_open(client, NEVER_START, err) < 0 ||
        client_list(client, "/v1/nodes", "", &nodes, err) < 0)
        return error_pass(err);
    json_array_foreach (nodes, i, node) {
        const char *id = json_get_text(node, "id", "");

        if (text_equal(id, reference) || text_equal(short_id(id), reference) ||
            text_equal(json_get_text(node, "name", NULL), reference)) {
            found = id;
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

    return client_call(client, &(struct request){method, target}, NULL, err);
}

/* The database does not name these, so nothing takes them to the bucket. */
static int check_no_orphans(struct client *client, const json_t *node, struct error *err)
{
    auto_json json_t *orphans = NULL;
    json_t *orphan;
    size_t i;

    if (client_get(client, &orphans, err, "/v1/orphans") < 0)
        return error_pass(err);
    json_array_foreach (json_object_get(orphans, "data"), i, orphan) {
        if (json_equal(json_object_get(orphan, "node_id"), json_object_get(node, "id")) &&
            !json_is_integer(json_object_get(orphan, "size_bytes")))
            return error_say(err, EBUSY,
                             "the node has the only copy of some orphans; restore or remove those "
                             "that `berth orphan ls` shows, and drain it again");
    }
    return 0;
}

static int await_empty(struct client *client, const char *path, struct error *err)
{
    for (int64_t told = -1;;) {
        auto_json json_t *node = NULL;

        if (client_get(client, &node, err, "%s", path) < 0)
            return error_pass(err);

        int64_t left = json_get_integer(node, "unsafe", 0);
        int64_t volumes = json_get_integer(node, "volumes", 0);
        if (!left && check_no_orphans(client, node, err) < 0)
            return error_pass(err);
        if (!left && volumes)
            return error_say(
                err, EBUSY,
                "all else has left, but %lld volumes stay, with the %lld sandboxes that "
                "mount them; they are away while the node is",
                (long long)volumes, (long long)json_get_integer(node, "pinned", 0));
        if (!left)
            return 0;
        if (text_equal(json_get_text(node, "status", NULL), "lost") ||
            !json_get_flag(node, "draining", false))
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
