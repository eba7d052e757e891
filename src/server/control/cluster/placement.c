#include "server/control/cluster/placement.h"

#include "protocol/host_class.h"
#include "protocol/reasons.h"
#include "server/control/nodes/node_client.h"
#include "server/store/volumes.h"

/* So many nodes with room are compared, however many there are. */
#define CANDIDATES 8
/* Any node that takes newcomers outweighs any that does not. */
#define OPEN_WEIGHT (1ULL << 63)

/* Every function here that looks at a link needs the lock of struct node_links. */
static bool takes_newcomers(const struct control *control, const struct node_link *link)
{
    const struct node_row *row = node_row_find(control->nodes, link->id.text);

    return link->up && !(row && row->draining) && !link->info.capacity.leaving;
}

static int64_t at_least_one(int64_t limit)
{
    return limit > 0 ? limit : 1;
}

/* How full the node would be with one more such sandbox. */
static int64_t load_permille(const struct node_link *link, int64_t memory_mib)
{
    const struct node_capacity *capacity = &link->info.capacity;
    int64_t more = link->newcomers + 1;
    int64_t by_count =
        1000 * (capacity->live_sandboxes + more) / at_least_one(capacity->max_sandboxes);
    int64_t by_memory = 1000 * (capacity->promised_mib + more * memory_mib) /
                        at_least_one(capacity->max_memory_mib);

    return by_count > by_memory ? by_count : by_memory;
}

static bool has_room(const struct node_link *link, int64_t memory_mib)
{
    const struct node_capacity *capacity = &link->info.capacity;
    int64_t more = link->newcomers + 1;

    return !capacity->shortage &&
           capacity->live_sandboxes + more <= at_least_one(capacity->max_sandboxes) &&
           capacity->promised_mib + more * memory_mib <= at_least_one(capacity->max_memory_mib);
}

/* Lower is better. A node that has the template's images is preferred until it is a quarter fuller.
 */
static int64_t cost_of(const struct node_link *link, const struct need *need)
{
    bool is_warm = link->info.pool_ready > link->newcomers;

    return load_permille(link, need->memory_mib) +
           (text_list_has(link->info.templates, need->template_digest) ? 0 : 250) +
           (is_warm ? 0 : 50);
}

static bool is_eligible(const struct control *control, const struct node_link *link,
                        const struct need *need)
{
    if (need->only)
        return link->up && text_equal(link->id.text, need->only);
    return takes_newcomers(control, link) &&
           (!need->host_class || !*need->host_class ||
            host_class_fits(need->host_class, link->info.host_class ? link->info.host_class : ""));
}

/* Some of the nodes that are eligible, but have no room by what they last said. */
struct full_nodes {
    struct uuid ids[CANDIDATES];
    size_t count;
};

/* False if no node has room. */
static bool pick(struct control *control, const struct need *need, struct uuid *ret,
                 struct full_nodes *full)
{
    scoped_lock(&control->nodes->lock);
    const char *first = need->only ? need->only : need->preferred;
    struct node_link *best = first ? node_link_find(control->nodes, first) : NULL;
    size_t start = arc4random();
    size_t compared = 0;

    if (best && is_eligible(control, best, need) &&
        (!need->runs || has_room(best, need->memory_mib)))
        compared = CANDIDATES;
    else
        best = NULL;
    for (size_t i = 0; i < control->nodes->count && compared < CANDIDATES; i++) {
        struct node_link *link = control->nodes->items[(start + i) % control->nodes->count];

        if (!is_eligible(control, link, need))
            continue;
        if (need->runs && !has_room(link, need->memory_mib)) {
            if (full->count < CANDIDATES)
                full->ids[full->count++] = link->id;
            continue;
        }
        compared++;
        if (!best || cost_of(link, need) < cost_of(best, need))
            best = link;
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
    auto_arena struct arena arena = {0};
    struct full_nodes full = {0};

    node_client_await(control);
    if (pick(control, need, ret, &full))
        return 0;
    if (!full.count)
        return error_refuse(
            err, EAGAIN, REASON_NO_CAPACITY, "%s; see `berth node ls`",
            need->only ? "the node that it needs does not answer"
            : need->host_class && *need->host_class
                ? "no node that takes sandboxes has a CPU and VMM that fit its memory"
                : "no node takes sandboxes");
    for (size_t i = 0; i < full.count; i++)
        (void)node_client_refresh(control, full.ids[i].text, err);
    if (pick(control, need, ret, &full))
        return 0;

    const struct node_info *info = node_link_info(control, full.ids[0].text, &arena);
    return error_refuse(err, EAGAIN, REASON_NO_CAPACITY, "no node has room for %lld MiB: %s",
                        (long long)need->memory_mib,
                        info && info->capacity.shortage
                            ? info->capacity.shortage
                            : "ask for less, delete or suspend a sandbox, add a node, or "
                              "raise max-sandboxes or max-memory");
}

static int find_node_of_volumes(struct control *control, const struct sandbox_record *sandbox,
                                struct uuid *ret, struct error *err)
{
    FOR_EACH (mount, sandbox->settings.volumes) {
        auto_volume_record struct volume_record volume = {0};

        if (store_get_volume(control->store, sandbox->project, mount->volume.text, &volume, err) <
            0)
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

bool placement_has_room(struct control *control, int64_t memory_mib)
{
    scoped_lock(&control->nodes->lock);

    for (size_t i = 0; i < control->nodes->count; i++) {
        if (takes_newcomers(control, control->nodes->items[i]) &&
            has_room(control->nodes->items[i], memory_mib))
            return true;
    }
    return false;
}

bool placement_is_open(struct control *control, const char *node)
{
    scoped_lock(&control->nodes->lock);
    const struct node_link *link = node_link_find(control->nodes, node);

    return link && takes_newcomers(control, link);
}

/* This is rendezvous hashing: the node with the highest FNV-1a hash of project and id wins. */
int placement_home_of(struct control *control, const char *project, struct uuid *ret,
                      struct error *err)
{
    uint64_t best = 0;

    node_client_await(control);
    scoped_lock(&control->nodes->lock);
    for (size_t i = 0; i < control->nodes->count; i++) {
        const struct node_link *link = control->nodes->items[i];
        uint64_t weight = 14695981039346656037ULL;

        for (const char *at = project; *at; at++)
            weight = (weight ^ (unsigned char)*at) * 1099511628211ULL;
        for (const char *at = link->id.text; *at; at++)
            weight = (weight ^ (unsigned char)*at) * 1099511628211ULL;
        weight = weight >> 2 | 1;
        if ((weight | OPEN_WEIGHT) > best && takes_newcomers(control, link))
            weight |= OPEN_WEIGHT;
        if (link->up && weight > best) {
            best = weight;
            *ret = link->id;
        }
    }
    return best ? 0
                : error_refuse(err, EAGAIN, REASON_NODE_UNAVAILABLE,
                               "no node answers; try again, or see `berth node ls`");
}
