#include "server/control/nodes/node_links.h"

#include "lib/cluster/node_connector.h"
#include "server/control/internal.h"

#define REFRESH_TIMEOUT_MS 2000

static void member_free(struct member *member)
{
    json_decref(member->info);
    json_decref(member->reserves);
    free(member);
}

int members_watch(struct control *control, const json_t *addresses, struct error *err)
{
    auto_json json_t *missing = json_copy((json_t *)addresses);
    const char *address;
    json_t *value;
    size_t kept = 0;

    scoped_lock(&control->lock);
    for (size_t i = 0; i < control->member_count; i++) {
        struct member *member = control->members[i];

        if (member->ended) {
            pthread_join(member->watcher, NULL);
            member_free(member);
            continue;
        }
        member->unwanted = json_object_del(missing, member->address) < 0;
        control->members[kept++] = member;
    }
    control->member_count = kept;

    json_object_foreach (missing, address, value) {
        struct member *member = alloc_zeroed(sizeof(*member));

        member->control = control;
        member->reserves = json_object();
        text_set(member->address, sizeof(member->address), address);
        int result = thread_start(watcher_run, member, &member->watcher);
        if (result < 0) {
            member_free(member);
            return error_set(err, result, "start a thread");
        }
        control->members = (struct member **)alloc_resize(
            (void *)control->members, control->member_count + 1, sizeof(*control->members));
        control->members[control->member_count++] = member;
    }
    return 0;
}

void members_stop(struct control *control)
{
    for (size_t i = 0; i < control->member_count; i++)
        pthread_join(control->members[i]->watcher, NULL);
}

void members_free(struct control *control)
{
    for (size_t i = 0; i < control->member_count; i++)
        member_free(control->members[i]);
    free((void *)control->members);
}

static void note_info(struct member *member, json_t *info)
{
    json_decref(member->info);
    member->info = json_incref(info);
    member->heard_at = clock_steady_ms();
    member->newcomers = 0;
}

void member_note_info(struct member *member, json_t *info)
{
    scoped_lock(&member->control->lock);

    note_info(member, info);
}

bool member_claim_id(struct member *member, const struct uuid *id, json_t *info)
{
    struct control *control = member->control;
    scoped_lock(&control->lock);

    for (size_t i = 0; i < control->member_count; i++) {
        const struct member *other = control->members[i];

        /* One node may have several addresses. */
        if (other->holds_id && text_equal(other->id.text, id->text) &&
            !text_equal(json_get_text(other->info, "run", ""), json_get_text(info, "run", "")))
            return false;
    }
    note_info(member, info);
    member->id = *id;
    member->holds_id = true;
    return true;
}

void member_release_id(struct member *member)
{
    scoped_lock(&member->control->lock);
    member->holds_id = false;
}

struct member *member_find(const struct control *control, const char *node)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the index is a JSON object. */
    return (struct member *)(intptr_t)json_get_integer(control->up_members, node, 0);
}

/* Calls go to one address of a node, and only that one counts as up. Needs control's lock. */
static void choose_address(struct control *control, const char *node, const struct member *avoided)
{
    struct member *chosen = member_find(control, node);

    if (chosen)
        chosen->up = false;
    if (chosen && !chosen->is_followed)
        chosen = NULL;
    for (size_t i = 0; i < control->member_count && (!chosen || chosen == avoided); i++) {
        if (control->members[i]->is_followed && text_equal(control->members[i]->id.text, node))
            chosen = control->members[i];
    }
    if (chosen) {
        chosen->up = true;
        json_object_set_new(control->up_members, node, json_integer((intptr_t)chosen));
    } else {
        json_object_del(control->up_members, node);
    }
}

void member_set_up(struct member *member, bool up)
{
    struct control *control = member->control;

    if (control->dialler)
        node_dialler_keep_spares(control->dialler, member->address, up);

    scoped_lock(&control->lock);
    member->is_followed = up;
    choose_address(control, member->id.text, NULL);
    control->node_arrivals += up;
    control->node_due = deadline_after(NODE_GRACE_MS);
    pthread_cond_broadcast(&control->changed);
}

bool member_next_address(struct control *control, const char *node, char address[ADDRESS_SIZE])
{
    scoped_lock(&control->lock);
    const struct member *member = member_find(control, node);

    if (member && text_equal(member->address, address)) {
        choose_address(control, node, member);
        member = member_find(control, node);
    }
    return member && !text_equal(member->address, address) &&
           text_set(address, ADDRESS_SIZE, member->address);
}

static int by_id(const void *id, const void *row)
{
    return strcmp(id, ((const struct node_row *)row)->id.text);
}

const struct node_row *roster_find(const struct control *control, const char *node)
{
    return control->roster_count ? bsearch(node, control->roster, control->roster_count,
                                           sizeof(*control->roster), by_id)
                                 : NULL;
}

bool member_is_up(struct control *control, const char *node)
{
    scoped_lock(&control->lock);
    return member_find(control, node);
}

json_t *members_list(struct control *control)
{
    json_t *ids = json_array(), *value;
    const char *id;

    scoped_lock(&control->lock);
    json_object_foreach (control->up_members, id, value)
        json_array_append_new(ids, json_string(id));
    return ids;
}

json_t *member_info(struct control *control, const char *node)
{
    scoped_lock(&control->lock);
    const struct member *member = member_find(control, node);

    return member ? json_deep_copy(member->info) : NULL;
}

int member_refresh(struct control *control, const char *node, struct error *err)
{
    auto_json json_t *arguments = json_pack("{ss}", "node", node), *info = NULL;
    auto_fd int fd =
        node_client_stream(control, "node.info", arguments, REFRESH_TIMEOUT_MS, &info, err);

    if (fd < 0)
        return fd;

    scoped_lock(&control->lock);
    struct member *member = member_find(control, node);
    if (member)
        note_info(member, info);
    return 0;
}
