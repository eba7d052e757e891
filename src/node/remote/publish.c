#include "node/remote/publish.h"

#include "lib/base/log.h"
#include "node/handlers.h"
#include "node/remote/asset_sync.h"
#include "node/remote/bucket_mark.h"
#include "node/remote/mirror.h"
#include "node/remote/session.h"
#include "node/sandbox/vault.h"
#include "protocol/node/remote_calls.h"

struct catalog_entries {
    LIST_MEMBERS(struct catalog_entry);
};

/* Keeps the release that a template replaces, under its digest. A create that was accepted a moment
 * ago names that release. */
static int retire_earlier(const struct node *node, const struct bucket_session *session,
                          const struct catalog_entry *entry, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct catalog_entry earlier = {0};
    const char *path = entry->path;

    if (mirror_get(node, session, path, &arena, &earlier, err) < 0)
        return err->code == ENOENT || err->code == EBADMSG ? 0 : error_pass(err);
    if (text_equal(earlier.template.digest, entry->template.digest))
        return 0;
    earlier.path = arena_format(&arena, "%.*s/@%s.json", (int)(strrchr(path, '/') - path), path,
                                earlier.template.digest);
    return mirror_put(node, session, &earlier, BUCKET_REPLACE, err);
}

int publish_entry(const struct node *node, const struct bucket_session *session,
                  const struct catalog_entry *entry, enum bucket_writing writing, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct text_list pins = entry_pins_of_assets(catalog_entry_assets(entry, &arena), &arena);

    if (asset_sync_store(node, session, pins, err) < 0 ||
        (writing == BUCKET_REPLACE && entry_kind_of(entry->path) == ENTRY_TEMPLATE &&
         retire_earlier(node, session, entry, err) < 0) ||
        mirror_put(node, session, entry, writing, err) < 0)
        return error_pass(err);

    /* Until now a collection could not see that the assets are needed, and may have doomed them. So
     * they are checked again, even if the caller has left. */
    struct bucket_session to_the_end = {session->bucket};
    return asset_sync_store(node, &to_the_end, pins, err);
}

int publish_first(const struct node *node, struct error *err)
{
    static const char *const paths[] = {KERNEL_ENTRY, DEFAULT_TEMPLATE_ENTRY};
    struct bucket_session session = {node->bucket};

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        auto_arena struct arena arena = {0};
        struct catalog_entry own = {paths[i]}, theirs = {0};

        if (!file_exists(node->dir, paths[i]) ||
            mirror_get(node, &session, paths[i], &arena, &theirs, err) >= 0 || err->code == EBADMSG)
            continue;
        if (err->code != ENOENT ||
            document_read(node->dir, paths[i], &arena, catalog_entry_target(&own), err) < 0)
            return error_pass(err);
        log_info("giving the bucket this home's %s", paths[i]);
        if (publish_entry(node, &session, &own, BUCKET_CREATE, err) < 0 && err->code != EEXIST)
            return error_pass(err);
    }
    return 0;
}

static int publish_anew(const struct node *node, const char *path, struct error *err)
{
    struct bucket_session session = {node->bucket};
    auto_arena struct arena arena = {0};
    struct catalog_entry own = {path};

    if (document_read(node->dir, path, &arena, catalog_entry_target(&own), err) < 0)
        return error_pass(err);
    return publish_entry(node, &session, &own, BUCKET_REPLACE, err);
}

/* Adds the home's own documents at and under path. */
static int gather(const struct node *node, const char *path, struct arena *arena,
                  struct catalog_entries *own, struct error *err)
{
    bool is_authority = text_starts_with(path, AUTHORITIES_FOLDER "/");
    struct catalog_entry entry = {arena_format(arena, "%s%s", path, is_authority ? ".json" : "")};
    auto_dir DIR *listing = folder_list(node->dir, path);
    enum entry_kind kind = entry_kind_of(entry.path);

    for (const char *name; (name = folder_next(listing));) {
        if (gather(node, arena_format(arena, "%s/%s", path, name), arena, own, err) < 0)
            return error_pass(err);
    }
    if (listing || kind == ENTRY_UNKNOWN || kind == ENTRY_RETIRED)
        return 0;
    if (document_read(node->dir, path, arena, catalog_entry_target(&entry), err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    LIST_ADD(arena, own, entry);
    return 0;
}

/* 1 if the bucket has the same, and 0 if it has nothing at that path. Anything else is an error. */
static int compare(const struct node *node, const struct bucket_session *session,
                   const struct catalog_entry *own, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct catalog_entry theirs = {0};

    if (mirror_get(node, session, own->path, &arena, &theirs, err) < 0)
        return err->code == ENOENT ? 0 : error_pass(err);
    if (entry_kind_of(own->path) == ENTRY_TEMPLATE
            ? text_equal(own->template.digest, theirs.template.digest)
            : message_equal(catalog_entry_message(own), catalog_entry_message(&theirs)))
        return 1;
    return error_refuse(err, EEXIST, REASON_CONFLICT,
                        "the bucket's " CATALOG_PREFIX "%s differs from this home's; remove one of "
                        "them, or publish to an empty bucket or prefix",
                        own->path);
}

/* Adds the paths of what the bucket lacked to a list. If anything conflicts, nothing is published.
 */
static int publish_home(const struct node *node, const struct bucket_session *session,
                        struct arena *arena, struct text_list *published, struct error *err)
{
    struct catalog_entries own = {0}, lacking = {0};

    if (!vault_has_one_key(node))
        return error_refuse(err, EEXIST, REASON_CONFLICT,
                            "this home's secrets are sealed with node/" VAULT_KEY_FILE
                            ", which is not secret-key; begin the bucket with a copy of that file");
    if (gather(node, KERNEL_ENTRY, arena, &own, err) < 0 ||
        gather(node, AUTHORITIES_FOLDER, arena, &own, err) < 0 ||
        gather(node, TEMPLATES_FOLDER, arena, &own, err) < 0)
        return error_pass(err);
    FOR_EACH (entry, own) {
        int is_there = compare(node, session, entry, err);

        if (is_there < 0)
            return error_pass(err);
        if (!is_there)
            LIST_ADD(arena, &lacking, *entry);
    }
    FOR_EACH (entry, lacking) {
        if (publish_entry(node, session, entry, BUCKET_CREATE, err) < 0 &&
            (err->code != EEXIST || compare(node, session, entry, err) < 0))
            return error_pass(err);
        text_list_add(arena, published, entry->path);
    }
    return 0;
}

int publish_alone(const struct node *node, enum publishing what, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct bucket_mark mark = {0};
    struct text_list published = {0};
    struct bucket_session session;

    if (remote_session_of(node, NULL, &session, err) < 0 ||
        bucket_mark_join(node, &session, &arena, &mark, err) < 0)
        return error_pass(err);
    if (what == PUBLISH_ALL)
        return publish_home(node, &session, &arena, &published, err);
    if ((what != PUBLISH_FIRST && publish_anew(node, KERNEL_ENTRY, err) < 0) ||
        (what == PUBLISH_REBUILT && publish_anew(node, DEFAULT_TEMPLATE_ENTRY, err) < 0))
        return error_pass(err);
    return publish_first(node, err);
}

static int publish(void *node, struct call *call, struct error *err)
{
    struct publish_reply reply = {0};
    struct bucket_session session;

    if (remote_session_of(node, call, &session, err) < 0 ||
        publish_home(node, &session, &call->arena, &reply.published, err) < 0 ||
        mirror_refresh(node, 0, false, err) < 0)
        return error_pass(err);
    call_set_result(call, publish_reply_message(&reply));
    return 0;
}

const struct call_handler publish_calls[] = {
    {CALL_NODE_PUBLISH, publish},
    {0},
};
