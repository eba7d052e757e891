/* Joining a bucket. */
#include "node/remote/remote.h"

#include <poll.h>

#include "lib/base/log.h"
#include "lib/vmm/vmm.h"
#include "node/remote/asset_sync.h"
#include "node/remote/bucket_mark.h"
#include "node/remote/heartbeat.h"
#include "node/remote/mirror.h"
#include "node/remote/orphans.h"
#include "node/remote/publish.h"
#include "node/remote/stored_copy.h"
#include "node/sandbox/vault.h"
#include "protocol/reasons.h"

int remote_open(struct node *node, struct error *err)
{
    const struct config *config = node->config;
    auto_buffer struct buffer key = {0};

    node->catalog = node->dir;
    if (config->bucket && !config->secret_key)
        return error_say(err, EINVAL,
                         "a bucket needs secret-key: a file that is the same on all nodes, such as "
                         "a copy of node/secret.key or the output of `openssl rand -base64 32`");
    if (config->secret_key && vault_read_key(node, &key, err) < 0)
        return error_pass(err);
    return config->bucket && !node->bucket ? bucket_open(config, key.ptr, &node->bucket, err) : 0;
}

static int catch_up(const struct node *node, bool is_known, struct error *err)
{
    struct visit visit = {node->bucket, .is_hurried = is_known};
    auto_json json_t *mark = NULL;

    if (bucket_mark_join(node, &visit, &mark, err) < 0 || publish_first(node, err) < 0 ||
        mirror_refresh(node, 0, false, err) < 0 || heartbeat_fetch(node, &visit, err) < 0)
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

    /* Setting a sandbox aside must work on a full disk. */
    (void)mkdirat(node->dir, ORPHANS_FOLDER, 0700);

    /* Running sandboxes wait for the node, so one that knows its bucket does not wait for that. */
    auto_free char *known = bucket_mark_recall(node);
    if (catch_up(node, known != NULL, err) < 0) {
        if (!error_is(err, REASON_BUCKET_UNAVAILABLE) || !known)
            return error_pass(err);
        log_warning("%s; going on with the templates that this node knows", err->text);
    }
    node->bucket_mark = bucket_mark_recall(node);
    if (!node->bucket_mark)
        return error_say(err, EIO, "node/" MIRROR_FOLDER " cannot be read; remove it");

    /* A restart is no reason to evict. */
    auto_json json_t *entries = mirror_entries();
    const char *path;
    json_t *entry;
    json_object_foreach (entries, path, entry)
        asset_sync_note_use(entry);
    return 0;
}

void remote_add_stored_keys(const struct node *node, json_t *statuses)
{
    struct error ignored;

    for (size_t i = 0; node->bucket && i < json_array_size(statuses); i++) {
        json_t *status = json_array_get(statuses, i);
        auto_fd int dir =
            folder_open(node->sandboxes_dir, json_get_text(status, "sandbox", ""), &ignored);
        auto_free char *key = stored_copy_key(dir, true);

        json_object_set_new(status, "stored_as", json_string(key));
    }
}

void remote_describe(const struct node *node, const json_t *engine, json_t *info)
{
    if (!node->bucket)
        return;

    auto_json json_t *entries = mirror_entries(), *seen = json_object();
    auto_json json_t *orphans = orphans_list(node);
    json_t *digests = json_array(), *entry;
    const char *path;

    json_object_foreach (entries, path, entry) {
        const char *digest = json_get_text(entry, "digest", NULL);

        if (digest && !json_object_get(seen, digest) && asset_sync_has(node, entry)) {
            json_object_set(seen, digest, json_true());
            json_array_append_new(digests, json_string(digest));
        }
    }
    json_object_update_new(info, json_pack("{sI so so so}", "orphans",
                                           (json_int_t)json_array_size(orphans), "templates",
                                           digests, "host", vmm_host(engine), "host_class",
                                           vmm_host_class(engine)));
}

static bool caller_has_left(void *call)
{
    return io_wait(((struct call *)call)->fd, POLLRDHUP, deadline_after(0)) > 0;
}

int remote_visit(const struct node *node, struct call *call, struct visit *ret, struct error *err)
{
    *ret =
        (struct visit){node->bucket, .is_canceled = call ? caller_has_left : NULL, .context = call};
    if (!node->bucket)
        return error_refuse(err, ENOTSUP, REASON_NO_BUCKET, "this node has no bucket; set one");
    return 0;
}
