#include "cli/mcp/session.h"

#include "cli/client/references.h"
#include "cli/client/sandboxes.h"
#include "cli/terminal/print.h"
#include "cli/workspace/work.h"
#include "lib/base/thread.h"

void mcp_own(struct mcp_session *session, const char *id)
{
    scoped_lock(&session->mutex);
    json_object_set_new(session->owned, id, json_true());
}

void mcp_disown(struct mcp_session *session, const char *id)
{
    scoped_lock(&session->mutex);
    json_object_del(session->owned, id);
}

bool mcp_owns(struct mcp_session *session, const char *id)
{
    scoped_lock(&session->mutex);
    return json_object_get(session->owned, id) != NULL;
}

int mcp_check_room(struct mcp_session *session, struct error *err)
{
    scoped_lock(&session->mutex);
    if (json_object_size(session->owned) < MCP_OWNED_LIMIT)
        return 0;
    return error_say(err, ENOSPC, "there are %d sandboxes and snapshots already; delete some first",
                     MCP_OWNED_LIMIT);
}

int mcp_delete(struct mcp_session *session, struct client *client, const char *id,
               struct error *err)
{
    auto_free char *path = text_format("%s/%s", collection_of(id), id);
    int result = text_starts_with(id, "snap_") ? delete_path(client, path, err)
                                               : sandbox_delete(client, id, false, err);

    if (result < 0 && err->code != ENOENT)
        return error_pass(err);
    mcp_disown(session, id);
    return 0;
}

int mcp_delete_or_suspend(struct mcp_session *session, struct client *client, const char *id,
                          struct error *err)
{
    struct error ignored;

    if (text_starts_with(id, "snap_") || !workspace_of(session->description) ||
        workspace_check_pulled(client, id, err) == 0 || err->code == ENOENT)
        return mcp_delete(session, client, id, err);
    print_notice("%s stays until `berth rm`: %s", short_id(id), err->text);
    /* One that is stopped has nothing to suspend. */
    (void)sandbox_act(client, id, "suspend", NULL, &ignored);
    mcp_disown(session, id);
    return 1;
}

static json_t *copy_owned(struct mcp_session *session)
{
    scoped_lock(&session->mutex);
    return json_copy(session->owned);
}

void mcp_delete_all(struct mcp_session *session, struct client *client)
{
    auto_json json_t *owned = copy_owned(session);
    struct error err;

    for (void *at = json_object_iter(owned); at; at = json_object_iter_next(owned, at))
        if (mcp_delete_or_suspend(session, client, json_object_iter_key(at), &err) < 0)
            print_notice("%s was not deleted: %s", json_object_iter_key(at), err.text);
}
