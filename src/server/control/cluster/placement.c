/* Which node a call goes to, and which gets a new sandbox. */
#include "protocol/host_class.h"
#include "protocol/reasons.h"
#include "server/control/internal.h"
#include "server/control/nodes/node_links.h"

/* So many nodes with room are compared, however many there are. */
#define CANDIDATES 8
/* Any node that takes newcomers outweighs any that does not. */
#define OPEN_WEIGHT (1ULL << 63)
#define RELOCATION_TIMEOUT_MS 120000

/* What looks at a member needs control's lock. */
static bool takes_newcomers(const struct control *control, const struct node_link *node_link)
{
    const struct node_row *row = liveness_find(control, node_link->id.text);

    return node_link->up && !(row && row->draining) &&
           !json_get_flag(node_link->info, "leaving", false);
}

static int64_t limit_in(const json_t *info, const char *key)
{
    int64_t limit = json_get_integer(info, key, 0);

    return limit > 0 ? limit : 1;
}

static int64_t load_permille(const struct node_link *node_link, int64_t memory_mib)
{
    const json_t *info = node_link->info;
    int64_t more = node_link->newcomers + 1;
    int64_t by_count = 1000 * (json_get_integer(info, "live_sandboxes", 0) + more) /
                       limit_in(info, "max_sandboxes");
    int64_t by_memory = 1000 * (json_get_integer(info, "promised_mib", 0) + more * memory_mib) /
                        limit_in(info, "max_memory_mib");

    return by_count > by_memory ? by_count : by_memory;
}

static bool has_room(const struct node_link *node_link, int64_t memory_mib)
{
    const json_t *info = node_link->info;
    int64_t more = node_link->newcomers + 1;

    return !json_object_get(info, "shortage") &&
           json_get_integer(info, "live_sandboxes", 0) + more <= limit_in(info, "max_sandboxes") &&
           json_get_integer(info, "promised_mib", 0) + more * memory_mib <=
               limit_in(info, "max_memory_mib");
}

static bool has_template(const struct node_link *node_link, const char *digest)
{
    const json_t *templates = json_object_get(node_link->info, "templates");

    for (size_t i = 0; i < json_array_size(templates); i++) {
        if (text_equal(json_string_value(json_array_get(templates, i)), digest))
            return true;
    }
    return false;
}

/* Lower is better. A node that has the images is preferred until it is a quarter fuller. */
static int64_t cost_of(const struct node_link *node_link, const struct need *need)
{
    bool is_warm = json_get_integer(node_link->info, "pool_ready", 0) > node_link->newcomers;

    return load_permille(node_link, need->memory_mib) +
           (has_template(node_link, need->template_digest) ? 0 : 250) + (is_warm ? 0 : 50);
}

static bool is_eligible(const struct control *control, const struct node_link *node_link,
                        const struct need *need)
{
    if (need->only)
        return node_link->up && text_equal(node_link->id.text, need->only);
    return takes_newcomers(control, node_link) &&
           (!need->host_class || !*need->host_class ||
            host_class_fits(need->host_class, json_get_text(node_link->info, "host_class", "")));
}

/* False if none has room by what it last said; full then lists some that are eligible. */
static bool pick(struct control *control, const struct need *need, struct uuid *ret, json_t *full)
{
    scoped_lock(&control->lock);
    const char *first = need->only ? need->only : need->preferred;
    struct node_link *best = first ? node_link_find(control, first) : NULL;
    size_t start = arc4random();
    size_t compared = 0;

    if (best && is_eligible(control, best, need) &&
        (!need->runs || has_room(best, need->memory_mib)))
        compared = CANDIDATES;
    else
        best = NULL;
    for (size_t i = 0; i < control->node_link_count && compared < CANDIDATES; i++) {
        struct node_link *node_link = control->node_links[(start + i) % control->node_link_count];

        if (!is_eligible(control, node_link, need))
            continue;
        if (need->runs && !has_room(node_link, need->memory_mib)) {
            if (json_array_size(full) < CANDIDATES)
                json_array_append_new(full, json_string(node_link->id.text));
            continue;
        }
        compared++;
        if (!best || cost_of(node_link, need) < cost_of(best, need))
            best = node_link;
    }
    if (!best)
        return false;
    best->newcomers += need->runs;
    *ret = best->id;
    return true;
}

int placement_choose(struct control *control, const struct need *need, struct uuid *ret,
                     struct error *err)
{
    auto_json json_t *full = json_array();

    node_client_await(control);
    if (pick(control, need, ret, full))
        return 0;
    if (!json_array_size(full))
        return error_refuse(
            err, EAGAIN, REASON_NO_CAPACITY, "%s; see `berth node ls`",
            need->only ? "the node that it needs does not answer"
            : need->host_class && *need->host_class
                ? "no node that takes sandboxes has a CPU and VMM that fit its memory"
                : "no node takes sandboxes");
    for (size_t i = 0; i < json_array_size(full); i++)
        (void)node_link_refresh(control, json_string_value(json_array_get(full, i)), err);
    if (pick(control, need, ret, full))
        return 0;

    auto_json json_t *info = node_link_info(control, json_string_value(json_array_get(full, 0)));
    return error_refuse(err, EAGAIN, REASON_NO_CAPACITY, "no node has room for %lld MiB: %s",
                        (long long)need->memory_mib,
                        json_get_text(info, "shortage",
                                      "ask for less, delete or suspend a sandbox, add a node, or "
                                      "raise max-sandboxes or max-memory"));
}

static int find_node_of_volumes(struct control *control, const struct sandbox_record *sandbox,
                                struct uuid *ret, struct error *err)
{
    for (size_t i = 0; i < json_array_size(sandbox->volumes); i++) {
        const char *id = json_get_text(json_array_get(sandbox->volumes, i), "volume", "");
        auto_volume_record struct volume_record volume = {0};

        if (store_get_volume(control->store, sandbox->project, id, &volume, err) < 0)
            return error_pass(err);
        if (*ret->text && *volume.node.text && !text_equal(ret->text, volume.node.text))
            return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                                "volume_mounts must name volumes that are on one node");
        *ret = *volume.node.text ? volume.node : *ret;
    }
    return 0;
}

int placement_for_sandbox(struct control *control, const struct sandbox_record *sandbox,
                          const struct snapshot_record *origin, struct uuid *ret, struct error *err)
{
    struct need need = {sandbox->effective.memory_mib, sandbox->template_digest, .runs = true};
    struct uuid pinned = {0};

    if (find_node_of_volumes(control, sandbox, &pinned, err) < 0)
        return error_pass(err);
    if (origin) {
        need.host_class = origin->host_class;
        need.preferred = origin->node.text;
        need.only = origin->copied_at_ms ? NULL : origin->node.text;
    }
    if (*pinned.text)
        need.only = pinned.text;

    int result = placement_choose(control, &need, ret, err);
    if (result < 0 && origin && need.only == origin->node.text &&
        node_link_is_up(control, need.only))
        return error_refuse(
            err, EAGAIN, REASON_BUCKET_UNAVAILABLE,
            "the snapshot's node is full, and it is not in the bucket yet; try again");
    return result;
}

int placement_check_host(struct control *control, struct error *err)
{
    auto_json json_t *before = node_link_info(control, "");

    if (!json_object_get(before, "shortage") || node_link_refresh(control, "", err) < 0)
        return 0;

    auto_json json_t *info = node_link_info(control, "");
    const char *shortage = json_get_text(info, "shortage", NULL);
    return shortage ? error_refuse(err, EAGAIN, REASON_NO_CAPACITY, "%s", shortage) : 0;
}

bool placement_has_room(struct control *control, int64_t memory_mib)
{
    scoped_lock(&control->lock);

    for (size_t i = 0; i < control->node_link_count; i++) {
        if (takes_newcomers(control, control->node_links[i]) &&
            has_room(control->node_links[i], memory_mib))
            return true;
    }
    return false;
}

bool placement_is_open(struct control *control, const char *node)
{
    scoped_lock(&control->lock);
    const struct node_link *node_link = node_link_find(control, node);

    return node_link && takes_newcomers(control, node_link);
}

/* Each replica gives a project the same node, so that a build and its cache stay together. */
int placement_home_of(struct control *control, const char *project, struct uuid *ret,
                      struct error *err)
{
    uint64_t best = 0;

    node_client_await(control);
    scoped_lock(&control->lock);
    for (size_t i = 0; i < control->node_link_count; i++) {
        const struct node_link *node_link = control->node_links[i];
        uint64_t weight = 14695981039346656037ULL;

        for (const char *at = project; *at; at++)
            weight = (weight ^ (unsigned char)*at) * 1099511628211ULL;
        for (const char *at = node_link->id.text; *at; at++)
            weight = (weight ^ (unsigned char)*at) * 1099511628211ULL;
        weight = weight >> 2 | 1;
        if ((weight | OPEN_WEIGHT) > best && takes_newcomers(control, node_link))
            weight |= OPEN_WEIGHT;
        if (node_link->up && weight > best) {
            best = weight;
            *ret = node_link->id;
        }
    }
    return best ? 0
                : error_refuse(err, EAGAIN, REASON_NODE_UNAVAILABLE,
                               "no node answers; try again, or see `berth node ls`");
}

/* An operation that changes nothing still makes a node fetch the sandbox. */
static int relocate(struct control *control, struct sandbox_status *status, struct error *err)
{
    struct action_request request = {
        status->id.text, status->observed == SANDBOX_STOPPED ? OPERATION_STOP : OPERATION_SUSPEND,
        .cause = CAUSE_RELOCATION};
    struct operation_record operation;
    struct caller owner;

    if (find_owner(control->store, status->id.text, &owner, err) < 0 ||
        control_act(control, &owner, &request, NULL, RELOCATION_TIMEOUT_MS, &operation, err) < 0)
        return error_pass(err);
    if (operation.failure.code) {
        *err = operation.failure;
        return error_pass(err);
    }
    return store_get_sandbox_status(control->store, request.sandbox, status, err);
}

static int route_sandbox(struct control *control, const char *id, struct uuid *ret,
                         struct error *err)
{
    struct sandbox_status status = {0};

    if (store_get_sandbox_status(control->store, id, &status, err) < 0)
        return error_pass(err);
    if ((status.location == LOCATION_BUCKET ||
         (status.location == LOCATION_BOTH && !node_link_is_up(control, status.node.text))) &&
        relocate(control, &status, err) < 0)
        return error_pass(err);
    if (text_equal(status.reason, REASON_NODE_LOST))
        return error_refuse(err, EBUSY, REASON_SANDBOX_NOT_RUNNING, "%s", status.message);
    if (!*status.node.text)
        return error_refuse(err, ENOENT, REASON_SANDBOX_NOT_FOUND, "sandbox %s is on no node", id);
    *ret = status.node;
    return 0;
}

static int route_snapshot(struct control *control, const char *id, struct uuid *ret,
                          struct error *err)
{
    auto_snapshot_record struct snapshot_record snapshot = {0};

    if (store_get_snapshot(control->store, id, &snapshot, NULL, err) < 0)
        return error_pass(err);
    *ret = snapshot.node;
    return snapshot.copied_at_ms && !node_link_is_up(control, ret->text)
               ? placement_home_of(control, snapshot.project, ret, err)
               : 0;
}

int placement_route(struct control *control, const json_t *arguments, struct uuid *ret,
                    struct error *err)
{
    const char *sandbox = json_get_text(arguments, "sandbox", NULL);
    const char *snapshot = json_get_text(arguments, "snapshot", NULL);

    if (uuid_parse(json_get_text(arguments, "node", NULL), ret))
        return 0;
    if (sandbox)
        return route_sandbox(control, sandbox, ret, err);
    if (snapshot)
        return route_snapshot(control, snapshot, ret, err);
    return placement_home_of(control, json_get_text(arguments, "project", ""), ret, err);
}
