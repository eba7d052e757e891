#include "server/control/nodes/node_links.h"

#include "lib/cluster/node_connector.h"
#include "server/control/internal.h"

#define REFRESH_TIMEOUT_MS 2000

static void node_link_free(struct node_link *node_link)
{
    json_decref(node_link->info);
    json_decref(node_link->reserves);
    free(node_link);
}

int node_links_watch(struct control *control, const json_t *addresses, struct error *err)
{
    auto_json json_t *missing = json_copy((json_t *)addresses);
    const char *address;
    json_t *value;
    size_t kept = 0;

    scoped_lock(&control->lock);
    for (size_t i = 0; i < control->node_link_count; i++) {
        struct node_link *node_link = control->node_links[i];

        if (node_link->ended) {
            pthread_join(node_link->watcher, NULL);
            node_link_free(node_link);
            continue;
        }
        node_link->unwanted = json_object_del(missing, node_link->address) < 0;
        control->node_links[kept++] = node_link;
    }
    control->node_link_count = kept;

    json_object_foreach (missing, address, value) {
        struct node_link *node_link = alloc_zeroed(sizeof(*node_link));

        node_link->control = control;
        node_link->reserves = json_object();
        text_set(node_link->address, sizeof(node_link->address), address);
        int result = thread_start(node_watch_run, node_link, &node_link->watcher);
        if (result < 0) {
            node_link_free(node_link);
            return error_set(err, result, "start a thread");
        }
        control->node_links = (struct node_link **)alloc_resize((void *)control->node_links,
                                                                control->node_link_count + 1,
                                                                sizeof(*control->node_links));
        control->node_links[control->node_link_count++] = node_link;
    }
    return 0;
}

void node_links_stop(struct control *control)
{
    for (size_t i = 0; i < control->node_link_count; i++)
        pthread_join(control->node_links[i]->watcher, NULL);
}

void node_links_free(struct control *control)
{
    for (size_t i = 0; i < control->node_link_count; i++)
        node_link_free(control->node_links[i]);
    free((void *)control->node_links);
}

static void note_info(struct node_link *node_link, json_t *info)
{
    json_decref(node_link->info);
    node_link->info = json_incref(info);
    node_link->heard_at = clock_steady_ms();
    node_link->newcomers = 0;
}

void node_link_note_info(struct node_link *node_link, json_t *info)
{
    scoped_lock(&node_link->control->lock);

    note_info(node_link, info);
}

bool node_link_claim_id(struct node_link *node_link, const struct uuid *id, json_t *info)
{
    struct control *control = node_link->control;
    scoped_lock(&control->lock);

    for (size_t i = 0; i < control->node_link_count; i++) {
        const struct node_link *other = control->node_links[i];

        /* One node may have several addresses. */
        if (other->holds_id && text_equal(other->id.text, id->text) &&
            !text_equal(json_get_text(other->info, "run", ""), json_get_text(info, "run", "")))
            return false;
    }
    note_info(node_link, info);
    node_link->id = *id;
    node_link->holds_id = true;
    return true;
}

void node_link_release_id(struct node_link *node_link)
{
    scoped_lock(&node_link->control->lock);
    node_link->holds_id = false;
}

struct node_link *node_link_find(const struct control *control, const char *node)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the index is a JSON object. */
    return (struct node_link *)(intptr_t)json_get_integer(control->up_node_links, node, 0);
}

/* Calls go to one address of a node, and only that one counts as up. Needs control's lock. */
static void choose_address(struct control *control, const char *node,
                           const struct node_link *avoided)
{
    struct node_link *chosen = node_link_find(control, node);

    if (chosen)
        chosen->up = false;
    if (chosen && !chosen->is_followed)
        chosen = NULL;
    for (size_t i = 0; i < control->node_link_count && (!chosen || chosen == avoided); i++) {
        if (control->node_links[i]->is_followed &&
            text_equal(control->node_links[i]->id.text, node))
            chosen = control->node_links[i];
    }
    if (chosen) {
        chosen->up = true;
        json_object_set_new(control->up_node_links, node, json_integer((intptr_t)chosen));
    } else {
        json_object_del(control->up_node_links, node);
    }
}

void node_link_set_up(struct node_link *node_link, bool up)
{
    struct control *control = node_link->control;

    if (control->node_connector)
        node_node_connector_keep_spares(control->node_connector, node_link->address, up);

    scoped_lock(&control->lock);
    node_link->is_followed = up;
    choose_address(control, node_link->id.text, NULL);
    control->node_arrivals += up;
    control->node_due = deadline_after(NODE_GRACE_MS);
    pthread_cond_broadcast(&control->changed);
}

bool node_link_next_address(struct control *control, const char *node, char address[ADDRESS_SIZE])
{
    scoped_lock(&control->lock);
    const struct node_link *node_link = node_link_find(control, node);

    if (node_link && text_equal(node_link->address, address)) {
        choose_address(control, node, node_link);
        node_link = node_link_find(control, node);
    }
    return node_link && !text_equal(node_link->address, address) &&
           text_set(address, ADDRESS_SIZE, node_link->address);
}

static int by_id(const void *id, const void *row)
{
    return strcmp(id, ((const struct node_row *)row)->id.text);
}

const struct node_row *liveness_find(const struct control *control, const char *node)
{
    return control->liveness_count ? bsearch(node, control->liveness, control->liveness_count,
                                             sizeof(*control->liveness), by_id)
                                   : NULL;
}

bool node_link_is_up(struct control *control, const char *node)
{
    scoped_lock(&control->lock);
    return node_link_find(control, node);
}

json_t *node_links_list(struct control *control)
{
    json_t *ids = json_array(), *value;
    const char *id;

    scoped_lock(&control->lock);
    json_object_foreach (control->up_node_links, id, value)
        json_array_append_new(ids, json_string(id));
    return ids;
}

json_t *node_link_info(struct control *control, const char *node)
{
    scoped_lock(&control->lock);
    const struct node_link *node_link = node_link_find(control, node);

    return node_link ? json_deep_copy(node_link->info) : NULL;
}

int node_link_refresh(struct control *control, const char *node, struct error *err)
{
    auto_json json_t *arguments = json_pack("{ss}", "node", node), *info = NULL;
    auto_fd int fd =
        node_client_stream(control, "node.info", arguments, REFRESH_TIMEOUT_MS, &info, err);

    if (fd < 0)
        return fd;

    scoped_lock(&control->lock);
    struct node_link *node_link = node_link_find(control, node);
    if (node_link)
        note_info(node_link, info);
    return 0;
}
