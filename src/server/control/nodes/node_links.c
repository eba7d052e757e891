#include "server/control/nodes/node_links.h"

#include "lib/cluster/node_connector.h"

struct node_links *node_links_new(struct node_connector *connector)
{
    struct node_links *links = alloc_zeroed(sizeof(*links));

    links->socket_dir = -1;
    links->connector = connector;
    links->due = deadline_after(NODE_GRACE_MS);
    pthread_mutex_init(&links->lock, NULL);
    condition_init(&links->changed);
    return links;
}

void node_link_free(struct node_link *link)
{
    arena_free(&link->info_arena);
    free(link);
}

void node_links_free(struct node_links *links)
{
    for (size_t i = 0; i < links->count; i++)
        node_link_free(links->items[i]);
    free((void *)links->items);
    hash_map_free(&links->up);
    hash_map_free(&links->unknown_sandboxes);
    arena_free(&links->rows_arena);
    node_connector_free(links->connector);
    close_fd(&links->socket_dir);
    free(links);
}

static void note_info(struct node_link *link, const struct node_info *info)
{
    arena_free(&link->info_arena);
    link->info = node_info_clone(info, &link->info_arena);
    link->heard_at = clock_steady_ms();
    link->newcomers = 0;
}

void node_link_note_info(struct node_link *link, const struct node_info *info)
{
    scoped_lock(&link->control->nodes->lock);

    note_info(link, info);
}

void node_links_note_info(struct control *control, const char *node, const struct node_info *info)
{
    scoped_lock(&control->nodes->lock);
    struct node_link *link = node_link_find(control->nodes, node);

    if (link)
        note_info(link, info);
}

bool node_link_claim_id(struct node_link *link, const struct node_info *info)
{
    struct node_links *links = link->control->nodes;
    scoped_lock(&links->lock);

    for (size_t i = 0; i < links->count; i++) {
        const struct node_link *other = links->items[i];

        /* One node may have several addresses, at which it gives the same run. */
        if (other->holds_id && text_equal(other->id.text, info->node.text) &&
            !text_equal(other->info.run.text, info->run.text))
            return false;
    }
    note_info(link, info);
    link->id = info->node;
    link->holds_id = true;
    return true;
}

void node_link_release_id(struct node_link *link)
{
    scoped_lock(&link->control->nodes->lock);
    link->holds_id = false;
}

struct node_link *node_link_find(const struct node_links *links, const char *node)
{
    return hash_map_get(&links->up, node);
}

/* Calls go to one address of a node, and only that link counts as up. This needs the lock. */
static void choose_address(struct node_links *links, const char *node,
                           const struct node_link *avoided)
{
    struct node_link *chosen = node_link_find(links, node);

    if (chosen)
        chosen->up = false;
    if (chosen && !chosen->is_followed)
        chosen = NULL;
    for (size_t i = 0; i < links->count && (!chosen || chosen == avoided); i++) {
        if (links->items[i]->is_followed && text_equal(links->items[i]->id.text, node))
            chosen = links->items[i];
    }
    if (chosen) {
        chosen->up = true;
        (void)hash_map_set(&links->up, node, chosen);
    } else {
        (void)hash_map_remove(&links->up, node);
    }
}

void node_link_set_up(struct node_link *link, bool up)
{
    struct node_links *links = link->control->nodes;

    if (links->connector)
        node_connector_keep_spares(links->connector, link->address, up);

    scoped_lock(&links->lock);
    link->is_followed = up;
    choose_address(links, link->id.text, NULL);
    links->arrivals += up;
    links->due = deadline_after(NODE_GRACE_MS);
    pthread_cond_broadcast(&links->changed);
}

bool node_link_next_address(struct control *control, const char *node, char address[ADDRESS_SIZE])
{
    struct node_links *links = control->nodes;
    scoped_lock(&links->lock);
    const struct node_link *link = node_link_find(links, node);

    if (link && text_equal(link->address, address)) {
        choose_address(links, node, link);
        link = node_link_find(links, node);
    }
    return link && !text_equal(link->address, address) &&
           text_set(address, ADDRESS_SIZE, link->address);
}

static int by_id(const void *id, const void *row)
{
    return strcmp(id, ((const struct node_row *)row)->id.text);
}

const struct node_row *node_row_find(const struct node_links *links, const char *node)
{
    if (!links->rows.count)
        return NULL;
    return bsearch(node, links->rows.items, links->rows.count, sizeof(*links->rows.items), by_id);
}

bool node_link_is_up(struct control *control, const char *node)
{
    scoped_lock(&control->nodes->lock);
    return node_link_find(control->nodes, node);
}

bool node_links_any_up(struct control *control)
{
    scoped_lock(&control->nodes->lock);
    return control->nodes->up.count;
}

struct uuid_list node_links_list(struct control *control, struct arena *arena)
{
    struct uuid_list ids = {0};

    if (!control->cluster) {
        LIST_ADD(arena, &ids, {""});
        return ids;
    }
    scoped_lock(&control->nodes->lock);
    HASH_MAP_FOR_EACH (entry, &control->nodes->up)
        LIST_ADD(arena, &ids, id_of_text(entry->key));
    return ids;
}

const struct node_info *node_link_info(struct control *control, const char *node,
                                       struct arena *arena)
{
    scoped_lock(&control->nodes->lock);
    const struct node_link *link = node_link_find(control->nodes, node);

    if (!link)
        return NULL;

    struct node_info *copy = ARENA_NEW(arena, struct node_info);
    *copy = node_info_clone(&link->info, arena);
    return copy;
}
