#include "cli/mcp/session.h"

#include "cli/client/references.h"
#include "cli/sandbox/create.h"
#include "cli/terminal/print.h"
#include "cli/workspace/work.h"
#include "lib/base/thread.h"
#include "protocol/api/ids.h"

void mcp_own(struct mcp_session *session, const char *id)
{
    scoped_lock(&session->mutex);
    (void)hash_map_set(&session->owned, id, NULL);
}

static void disown(struct mcp_session *session, const char *id)
{
    scoped_lock(&session->mutex);
    (void)hash_map_remove(&session->owned, id);
}

bool mcp_owns(struct mcp_session *session, const char *id)
{
    scoped_lock(&session->mutex);
    return hash_map_has(&session->owned, id);
}

int mcp_check_room(struct mcp_session *session, struct error *err)
{
    scoped_lock(&session->mutex);
    if (session->owned.count < MCP_OWNED_LIMIT)
        return 0;
    return error_say(err, ENOSPC, "there are %d sandboxes and snapshots already; delete some first",
                     MCP_OWNED_LIMIT);
}

int mcp_delete(struct mcp_session *session, struct client *client, const char *id,
               struct error *err)
{
    auto_free char *path = text_format("%s/%s", collection_of(id), id);
    int result = text_starts_with(id, SNAPSHOT_PREFIX) ? delete_path(client, path, err)
                                                       : sandbox_delete(client, id, false, err);

    if (result < 0 && err->code != ENOENT)
        return error_pass(err);
    disown(session, id);
    return 0;
}

int mcp_delete_or_suspend(struct mcp_session *session, struct client *client, const char *id,
                          struct error *err)
{
    struct error ignored;

    if (text_starts_with(id, SNAPSHOT_PREFIX) || !sandbox_has_workspace(&session->new_sandbox) ||
        workspace_check_pulled(client, id, err) == 0 || err->code == ENOENT)
        return mcp_delete(session, client, id, err);
    print_notice("%s stays until `berth rm`: %s", short_id(id), err->text);
    /* This fails for a stopped sandbox, which has nothing to suspend. */
    (void)sandbox_act(client, id, "suspend", NO_MESSAGE, &ignored);
    disown(session, id);
    return 1;
}

static struct text_list list_owned(struct mcp_session *session, struct arena *arena)
{
    struct text_list ids = {0};

    scoped_lock(&session->mutex);
    HASH_MAP_FOR_EACH (entry, &session->owned)
        text_list_add(arena, &ids, entry->key);
    return ids;
}

void mcp_delete_all(struct mcp_session *session, struct client *client)
{
    auto_arena struct arena arena = {0};
    struct text_list ids = list_owned(session, &arena);
    struct error err;

    FOR_EACH (id, ids) {
        if (mcp_delete_or_suspend(session, client, *id, &err) < 0)
            print_notice("%s was not deleted: %s", *id, err.text);
    }
}
