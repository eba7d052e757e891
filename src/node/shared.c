/* Joining a bucket. Its first node writes bucket.json, {format, proof}, where proof is sealed with
 * the secret key. A node keeps {format, bucket, proof} in ORIGIN, to start while the bucket is
 * away.
 */
#include "node/shared.h"

#include <poll.h>

#include "base/log.h"
#include "node/mirror.h"
#include "node/publish.h"
#include "node/shelf.h"
#include "node/vault.h"
#include "vmm/vmm.h"

#define MARK "bucket.json"
#define MARK_FORMAT 1
/* No project has such a name. */
#define PROOF_OWNER "/bucket"
#define ORIGIN "origin.json"

int shared_open(struct node *node, struct error *err)
{
    const struct config *config = node->config;

    node->catalog = node->dir;
    if (config->bucket && !config->secret_key)
        return error_say(err, EINVAL,
                         "a bucket needs secret-key: a file that is the same on all nodes, such as "
                         "a copy of node/secret.key or the output of `openssl rand -base64 32`");
    if (config->secret_key && vault_check_key(node, err) < 0)
        return error_pass(err);
    return config->bucket && !node->bucket ? bucket_open(config, &node->bucket, err) : 0;
}

static int check_proof(const struct node *node, const json_t *mark, struct error *err)
{
    auto_json json_t *opened = NULL;

    if (vault_unseal(node, PROOF_OWNER, json_get_text(mark, "proof", ""), &opened, err) < 0)
        return error_say(err, EKEYREJECTED,
                         "secret-key %s is not the key that the bucket was begun with; give every "
                         "node the same file",
                         node->config->secret_key);
    return 0;
}

static int begin_bucket(const struct node *node, const struct visit *visit, struct error *err)
{
    auto_json json_t *nothing = json_object();
    json_t *proof = NULL;

    if (vault_seal(node, PROOF_OWNER, nothing, &proof, err) < 0)
        return error_pass(err);
    auto_json json_t *mark = json_pack("{si so}", "format", MARK_FORMAT, "proof", proof);
    return bucket_put_new_json(visit, MARK, mark, err) < 0 && err->code != EEXIST ? error_pass(err)
                                                                                  : 0;
}

int shared_join(const struct node *node, const struct visit *visit, json_t **ret_mark,
                struct error *err)
{
    auto_json json_t *mark = NULL;

    if (bucket_get_json(visit, MARK, MARK_FORMAT, &mark, err) < 0 &&
        (err->code != ENOENT || begin_bucket(node, visit, err) < 0 ||
         bucket_get_json(visit, MARK, MARK_FORMAT, &mark, err) < 0))
        return error_pass(err);
    if (check_proof(node, mark, err) < 0)
        return error_pass(err);
    if (bucket_put_new_json(visit, MARK, mark, err) >= 0)
        return error_say(err, ENOTSUP,
                         "the bucket's server ignores If-None-Match on a PUT, so nodes could not "
                         "agree on a certificate authority; upgrade it");
    if (err->code != EEXIST)
        return error_pass(err);
    *ret_mark = take_pointer(mark);
    return 0;
}

static int catch_up(const struct node *node, bool is_known, json_t **ret_origin, struct error *err)
{
    struct visit visit = {node->bucket, .is_hurried = is_known};
    auto_json json_t *mark = NULL;

    if (shared_join(node, &visit, &mark, err) < 0 || publish_first(node, err) < 0 ||
        mirror_refresh(node, 0, false, err) < 0)
        return error_pass(err);
    json_object_set(mark, "bucket", node->config->bucket);
    if (!json_equal(mark, *ret_origin) &&
        json_write_file(node->catalog, ORIGIN, mark, SURVIVES_POWER_CUT, err) < 0)
        return error_pass(err);
    json_decref(*ret_origin);
    *ret_origin = take_pointer(mark);
    return 0;
}

int shared_start(struct node *node, struct error *err)
{
    auto_json json_t *origin = NULL;

    if (!node->bucket)
        return 0;
    node->catalog = mirror_open(node, err);
    if (node->catalog < 0 ||
        json_read_file(node->catalog, ORIGIN, MARK_FORMAT, &origin, err) == -EPROTONOSUPPORT)
        return error_pass(err);

    /* Running sandboxes wait for the node, so one that knows its bucket does not wait for that. */
    bool is_known = json_equal(json_object_get(origin, "bucket"), node->config->bucket);
    if (catch_up(node, is_known, &origin, err) < 0) {
        if (!text_equal(err->reason, "bucket_unavailable") || !is_known ||
            check_proof(node, origin, err) < 0)
            return error_pass(err);
        log_warning("%s; going on with the templates that this node knows", err->text);
    }
    node->bucket_mark = text_copy(json_get_text(origin, "proof", ""));

    /* A restart is no reason to evict. */
    auto_json json_t *entries = mirror_entries();
    const char *path;
    json_t *entry;
    json_object_foreach (entries, path, entry)
        shelf_note_use(entry);
    return 0;
}

void shared_describe(const struct node *node, const json_t *engine, json_t *info)
{
    if (!node->bucket)
        return;

    auto_json json_t *entries = mirror_entries(), *seen = json_object();
    json_t *digests = json_array(), *entry;
    const char *path;

    json_object_foreach (entries, path, entry) {
        const char *digest = json_get_text(entry, "digest", NULL);

        if (digest && !json_object_get(seen, digest) && shelf_has(node, entry)) {
            json_object_set(seen, digest, json_true());
            json_array_append_new(digests, json_string(digest));
        }
    }
    json_object_update_new(info, json_pack("{so so so}", "templates", digests, "host",
                                           vmm_host(engine), "host_class", vmm_host_class(engine)));
}

static bool caller_has_left(void *call)
{
    return io_wait(((struct call *)call)->fd, POLLRDHUP, deadline_after(0)) > 0;
}

int shared_visit(const struct node *node, struct call *call, struct visit *ret, struct error *err)
{
    *ret =
        (struct visit){node->bucket, .is_canceled = call ? caller_has_left : NULL, .context = call};
    if (!node->bucket)
        return error_refuse(err, ENOTSUP, "no_bucket", "this node has no bucket; set one");
    return 0;
}
