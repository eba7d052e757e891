#include "node/remote/remote.h"

#include "lib/base/log.h"
#include "lib/image/assets.h"
#include "node/remote/asset_sync.h"
#include "node/remote/bucket_mark.h"
#include "node/remote/heartbeat.h"
#include "node/remote/mirror.h"
#include "node/remote/orphans.h"
#include "node/remote/publish.h"
#include "node/remote/stored_copy.h"
#include "node/sandbox/vault.h"

int remote_open(struct node *node, struct error *err)
{
    const struct config *config = node->config;
    auto_buffer struct buffer key = {0};

    node->catalog = node->dir;
    if (config->bucket_url && !config->secret_key)
        return error_say(err, EINVAL,
                         "a bucket needs secret-key: a file that is the same on all nodes, such as "
                         "a copy of node/secret.key or the output of `openssl rand -base64 32`");
    if (config->secret_key && vault_read_key(node, &key, err) < 0)
        return error_pass(err);
    return config->bucket_url && !node->bucket ? bucket_open(config, key.ptr, &node->bucket, err)
                                               : 0;
}

static int catch_up(const struct node *node, bool is_known, struct error *err)
{
    struct bucket_session session = {node->bucket, .is_hurried = is_known};
    auto_arena struct arena arena = {0};
    struct bucket_mark mark = {0};

    if (bucket_mark_join(node, &session, &arena, &mark, err) < 0 || publish_first(node, err) < 0 ||
        mirror_refresh(node, 0, false, err) < 0 || heartbeat_fetch(node, &session, err) < 0)
        return error_pass(err);
    return bucket_mark_remember(node, mark, err);
}

int remote_start(struct node *node, struct error *err)
{
    if (!node->bucket)
        return 0;
    node->catalog = mirror_open(node, err);
    if (node->catalog < 0)
        return error_pass(err);

    /* This is made now, because making a sandbox an orphan must work on a full disk. */
    (void)mkdirat(node->dir, ORPHANS_FOLDER, 0700);

    /* Running sandboxes need the node, so one that has joined the bucket before starts without it.
     */
    auto_free char *known = bucket_mark_recall(node);
    if (catch_up(node, known != NULL, err) < 0) {
        if (!error_is(err, REASON_BUCKET_UNAVAILABLE) || !known)
            return error_pass(err);
        log_warning("%s; going on with the templates that this node knows", err->text);
    }
    node->bucket_id = bucket_mark_recall(node);
    if (!node->bucket_id)
        return error_say(err, EIO, "node/" MIRROR_FOLDER " cannot be read; remove it");

    /* The times of last use were lost with the earlier process, so all counts as just used. */
    auto_arena struct arena arena = {0};
    struct mirror_summaries summaries = mirror_summarize(&arena);
    FOR_EACH (summary, summaries)
        asset_sync_note_use(summary->digest, summary->assets);
    return 0;
}

void remote_add_stored_keys(const struct node *node, struct sandbox_report_list reports,
                            struct arena *arena)
{
    struct error ignored;

    if (!node->bucket)
        return;
    FOR_EACH (report, reports) {
        auto_fd int dir = folder_open(node->sandboxes_dir, report->sandbox.text, &ignored);

        report->stored_as = stored_copy_key(dir, true, arena);
    }
}

static bool has_all(const struct node *node, struct digest_list assets)
{
    FOR_EACH (asset, assets) {
        if (!asset_exists(node->dir, asset->hex))
            return false;
    }
    return true;
}

void remote_describe(const struct node *node, const struct vmm_build *vmm, struct arena *arena,
                     struct node_info *info)
{
    if (!node->bucket)
        return;

    struct mirror_summaries summaries = mirror_summarize(arena);
    auto_hash_map struct hash_map seen = {0};

    /* An empty list is sent too, so its items are not NULL. */
    info->templates = (struct text_list){ARENA_NEW(arena, const char *)};
    FOR_EACH (summary, summaries) {
        if (summary->digest && hash_map_set(&seen, summary->digest, NULL) &&
            has_all(node, summary->assets))
            text_list_add(arena, &info->templates, summary->digest);
    }
    info->orphans = some_integer((int64_t)orphans_list(node, arena).count);
    info->host = vmm_build_host(vmm);
    info->host_class = vmm_build_host_class(vmm, arena);
}
